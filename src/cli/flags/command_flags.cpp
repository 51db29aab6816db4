#include "cli/flags/command_flags.h"

#include <string>
#include <vector>

#include "base/printable.h"
#include "cli/flags/thinking_levels.h"
#include "cli/flags/values.h"
#include "hub/words.h"
#include "platform/environment.h"

namespace varve::cli {
namespace {

constexpr const char* kSamplingGroup = "Sampling (the defaults are those that the model's makers recommend)";

void add_sampling_flags(CLI::App& command, Sampling& sampling) {
  const auto add = [&](const std::string& name, auto& value, const std::string& help) {
    return command.add_option(name, value, help)->check(without_comma())->group(kSamplingGroup);
  };
  add("--temp,--temperature", sampling.temperature, "0 always takes the likeliest token");
  add("--top-k", sampling.top_k, "Keep this many tokens; 0 keeps all");
  add("--top-p", sampling.top_p, "Keep the likeliest tokens, up to this much probability");
  add("--min-p", sampling.min_p, "Drop tokens below this share of the likeliest");
  add("--presence-penalty", sampling.presence_penalty, "Lower the logit of each token already in the reply");
  add("--frequency-penalty", sampling.frequency_penalty,
      "Lower a logit once for each time that its token is in the reply");
  add("--repetition-penalty", sampling.repetition_penalty, "Scale down tokens of the prompt and the reply");
  add("--seed", sampling.seed, "The same seed gives the same reply [random]")
      ->transform([](const std::string& text) { return text == "-1" ? std::string() : text; });
}

void add_reply_flags(CLI::App& command, Arguments& arguments, const std::string& group) {
  auto& reply = arguments.reply;
  const auto take_level = [&reply](const std::string& level) {
    const std::optional<Thinking> thinking = typed_thinking(hub::lower_case(level));
    if (!thinking) throw CLI::ValidationError("--think", "wanted off, low, medium or high, but got " + level);
    reply.thinking = *thinking;
  };
  command
      .add_option_function<std::string>("--think", take_level,
                                        "How hard the model thinks [as its template has it]")
      ->type_name("off|low|medium|high")
      ->group(group);
  add_limit(command, "--think-budget", reply.think_budget, 0, "The most tokens of reasoning in a reply")
      ->group(group);
  add_limit(command, "-n,--max-tokens", reply.max_tokens, 1, "The most tokens in a reply, with its reasoning")
      ->group(group);
  add_path_or_none(command, "--chat-template", "FILE", reply.chat_template,
                   "A Jinja template to render chats with [the model's own]")
      ->group(group);
  add_sampling_flags(command, reply.sampling);
}

void add_server_flags(CLI::App& command, Arguments& arguments) {
  auto& serve = arguments.serve;
  const std::string other_group = command.option_defaults()->get_group();
  command.option_defaults()->group(kServerGroup);
  command.add_flag("--stdio", serve.stdio,
                   "Speak a line protocol of token ids on standard input and output, and no HTTP");
  command.add_option("--host", serve.host, "The address to listen on; 0.0.0.0 is all of them [127.0.0.1]");
  add_count(command, "--port", serve.port, 0, "0 takes any free port [8080]")->check(CLI::Range(0, 65535));
  add_count(command, "--queue", serve.queue, 0, "Requests that may wait for the engine [256]");
  CLI::Option* key = command.add_option_function<std::string>(
      "--api-key", [&serve](const std::string& text) { serve.access.key = text; },
      "The key that clients must send");
  key->envname("VARVE_API_KEY");
  command.add_flag("--no-api-key", serve.access.keyless, "Let other machines in without a key")
      ->excludes(key);
  command.add_option("--allow-origin", serve.access.origins, "A web origin that may call in, or * for all")
      ->allow_extra_args(false);
  command.add_option("--allow-host", serve.access.hosts, "A further host name to answer to without a key")
      ->allow_extra_args(false);
  command.option_defaults()->group(other_group);
}

}  // namespace

void add_chat_flags(CLI::App& command, Arguments& arguments) {
  auto& chat = arguments.chat;
  command.add_option("-p,--prompt", chat.prompt,
                     "Answer this, after any piped input, and exit; - is that input alone");
  command.add_option("--system", chat.system, "The system prompt");
  command
      .add_option_function<std::vector<std::string>>(
          "--image",
          [&chat](const std::vector<std::string>& files) { chat.images.assign(files.begin(), files.end()); },
          "A JPEG, PNG or WebP file to show with the first message; repeat it for more")
      ->allow_extra_args(false)
      ->type_name("FILE");
  if (const auto state = platform::user_state_folder()) chat.history = *state / "varve/history.json";
  add_path_or_none(command, "--history", "FILE", chat.history,
                   "Where the lines that you type are kept [~/.local/state/varve/history.json]");
  add_reply_flags(command, arguments, "Replies");
}

void add_serve_flags(CLI::App& command, Arguments& arguments) {
  add_server_flags(command, arguments);
  const auto check_name = [](const std::string& name) {
    return !name.empty() && printable(name, name.size()) == name ? ""
                                                                 : "wanted a name of printable characters";
  };
  command
      .add_option("--alias", arguments.alias,
                  "The model's name for clients [its catalogue name or its file's]")
      ->check(check_name)
      ->type_name("NAME");
  add_duration(command, "--idle-unload", arguments.serve.idle_unload,
               "Give back the model's memory after this long without a request, such as 600 or 10m [never]");
  add_reply_flags(command, arguments, "Defaults for what a request leaves unset");
  CLI::Option* const stdio = command.get_option("--stdio");
  for (CLI::Option* option : command.get_options()) {
    if (option->get_group() == kSamplingGroup || option->get_group().starts_with("Defaults"))
      option->excludes(stdio);
  }
}

void add_bench_flags(CLI::App& command, Arguments& arguments) {
  diagnostics::BenchmarkSettings& tests = arguments.bench.tests;
  add_count(command, "--prompt", tests.prompts, 0, "Prompt lengths, or 0 for none [128,4096]")
      ->delimiter(',')
      ->allow_extra_args(false);
  add_count(command, "--decode", tests.decodes, 0, "Numbers of tokens to decode, or 0 for none [128]")
      ->delimiter(',')
      ->allow_extra_args(false);
  add_count(command, "--served", tests.served, 0,
            "Also time sampled replies of this length, with drafts [0]");
  command.add_flag("--avx2", tests.avx2, "Hold the CPU to AVX2, as most PCs are");
  add_count(command, "--link", tests.link, 0,
            "Hold offloaded experts to these GB/s on PCIe; PCIe 4 has 25 [no limit]");
  add_count(command, "--depth", tests.depth, 0, "Tokens in the context before each test [0]");
  add_count(command, "--repeat", tests.repeat, 1, "Timed runs of each test, after one to warm up [3]");
  command.add_option("--image", arguments.bench.image, "Also time the vision tower on this image")
      ->type_name("FILE");
  command.add_flag("--phases", tests.phases, "Also time each phase of the forward pass");
  command.add_flag("--json", arguments.bench.json, "Print JSON");
}

void add_logits_flags(CLI::App& command, Arguments& arguments) {
  command.add_option("--tokens", arguments.logits.tokens, "A JSON array of token ids; - is standard input")
      ->required()
      ->type_name("IDS.json");
  command.add_option("--out", arguments.logits.out, "Gets float32 [tokens, vocabulary]")
      ->required()
      ->type_name("FILE.npy");
}

void add_perplexity_flags(CLI::App& command, Arguments& arguments) {
  const CLI::Option* const text =
      command.add_option("TEXT", arguments.perplexity.text, "A UTF-8 file; - is standard input");
  // The parser takes a single argument for MODEL, but it is the text.
  command.callback([&arguments, text] {
    if (arguments.model_names.empty()) throw CLI::RequiredError("TEXT");
    if (!text->empty()) return;
    arguments.perplexity.text = arguments.model_names.front();
    arguments.model_names.clear();
  });
}

void add_pull_flags(CLI::App& command, Arguments& arguments) {
  CLI::Option* const name =
      command.add_option("NAME", arguments.pull.name,
                         "A name from the list, or OWNER/REPO:QUANT or a file's address on Hugging Face");
  command
      .add_flag("--verify", arguments.pull.verify,
                "Check the files that are already here, and fetch damaged ones again")
      ->needs(name);
  command
      .add_flag("--force", arguments.pull.force, "Fetch a model even if Varve does not run its architecture")
      ->needs(name);
}

}  // namespace varve::cli
