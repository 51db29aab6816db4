// The program behind `varve pull NAME`. Standard output gets the path of the model.
#include <exception>
#include <filesystem>
#include <iostream>

#include "base/printable.h"
#include "hub/download/pull.h"
#include "hub/environment.h"
#include "varve/error.h"

int main(int argc, char** argv) {
  using namespace varve;
  if (argc != 2) {
    std::cerr << "error: varve-pull takes one name\n  see varve pull --help\n";
    return 2;
  }
  try {
    const auto name = hub::ModelName::parse(argv[1]);
    if (!name) {
      throw Error("there is no model called \"" + printable(argv[1], 200) + "\"",
                  "give a name that varve pull lists, or OWNER/REPO:QUANT");
    }
    if (hub::is_offline()) throw Error("HF_HUB_OFFLINE forbids downloads", "unset it");
    hub::start_libcurl();
    const hub::Hub hub{hub::hub_endpoint(), hub::hub_token()};
    std::cout << hub::pull(hub, hub::Cache(hub::cache_folder()), *name).native() << '\n';
    return 0;
  } catch (const Error& error) {
    std::cerr << "error: " << error.what() << '\n';
  } catch (const std::filesystem::filesystem_error& error) {
    std::cerr << "error: " << printable(error.what())
              << "\n  repair that path, or set HF_HOME to another folder\n";
  } catch (const std::exception& error) {
    std::cerr << "error: " << printable(error.what())
              << "\n  run the command again, and it goes on where it stopped\n";
  }
  return 1;
}
