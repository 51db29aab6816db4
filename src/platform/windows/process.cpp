#include "platform/process.h"

#include <array>
#include <cstdlib>

#include "platform/links.h"
#include "platform/signals.h"
#include "platform/windows/win32.h"

extern "C" LONG NTAPI RtlGetVersion(OSVERSIONINFOW* version);

namespace varve::platform {
namespace {

/// A program gets one line, which its C library splits again. There, backslashes are special only before a
/// quote.
std::wstring quoted_word(std::wstring_view word) {
  std::wstring text = L"\"";
  std::size_t backslashes = 0;
  for (const wchar_t letter : word) {
    if (letter == L'"') text.append(backslashes + 1, L'\\');
    backslashes = letter == L'\\' ? backslashes + 1 : 0;
    text += letter;
  }
  return text.append(backslashes, L'\\') + L'"';
}

Handle inheritable_copy(HANDLE handle) {
  HANDLE copy = nullptr;
  DuplicateHandle(GetCurrentProcess(), handle, GetCurrentProcess(), &copy, 0, TRUE, DUPLICATE_SAME_ACCESS);
  return Handle(copy);
}

/// Returns the program's exit status. The program ends if this process does.
DWORD run_to_its_end(std::filesystem::path program, const std::vector<std::string>& arguments, HANDLE output,
                     std::error_code& error) {
  if (!program.has_extension()) program += ".exe";
  std::wstring line = quoted_word(program.native());
  for (const std::string& argument : arguments) line += L' ' + quoted_word(to_utf16(argument));

  const std::array streams{inheritable_copy(GetStdHandle(STD_INPUT_HANDLE)), inheritable_copy(output),
                           inheritable_copy(GetStdHandle(STD_ERROR_HANDLE))};
  STARTUPINFOW startup{.cb = sizeof startup,
                       .dwFlags = STARTF_USESTDHANDLES,
                       .hStdInput = streams[0].get(),
                       .hStdOutput = streams[1].get(),
                       .hStdError = streams[2].get()};
  PROCESS_INFORMATION started{};
  error = error_of_call(CreateProcessW(program.c_str(), line.data(), nullptr, nullptr, TRUE, 0, nullptr,
                                       nullptr, &startup, &started));
  if (error) return EXIT_FAILURE;
  const Handle process(started.hProcess);
  CloseHandle(started.hThread);

  const Handle job(CreateJobObjectW(nullptr, nullptr));
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
  SetInformationJobObject(job.get(), JobObjectExtendedLimitInformation, &limits, sizeof limits);
  AssignProcessToJobObject(job.get(), process.get());

  WaitForSingleObject(process.get(), INFINITE);
  DWORD status = EXIT_FAILURE;
  GetExitCodeProcess(process.get(), &status);
  return status;
}

}  // namespace

std::filesystem::path program_folder() {
  std::wstring name(kLongestPath, L'\0');
  name.resize(GetModuleFileNameW(nullptr, name.data(), kLongestPath));
  return without_links(name).parent_path();
}

std::string describe_system() {
  // GetVersionEx answers with the newest version that the program's manifest names.
  OSVERSIONINFOW version{.dwOSVersionInfoSize = sizeof version};
  RtlGetVersion(&version);
  std::string text = "Windows " + std::to_string(version.dwMajorVersion) + '.' +
                     std::to_string(version.dwMinorVersion) + '.' + std::to_string(version.dwBuildNumber) +
                     " x86_64";
  if (const char* const wine = wine_version()) text += ", under Wine " + std::string(wine);
  return text;
}

// Windows cannot put one program in another's place, so this process stays and waits.
std::error_code replace_process(const std::filesystem::path& program,
                                const std::vector<std::string>& arguments) {
  const InterruptScope scope;
  std::error_code error;
  const DWORD status = run_to_its_end(program, arguments, GetStdHandle(STD_OUTPUT_HANDLE), error);
  if (error) return error;
  std::exit(static_cast<int>(status));
}

ProgramOutcome run_without_output(const std::filesystem::path& program,
                                  const std::vector<std::string>& arguments) {
  const Handle nowhere = open_shared("NUL", GENERIC_WRITE);
  ProgramOutcome outcome;
  outcome.succeeded = run_to_its_end(program, arguments, nowhere.get(), outcome.start_error) == 0;
  return outcome;
}

}  // namespace varve::platform
