// Asks a model one question, and prints the answer as it is written:
//
//   varve_example demo/tiny-flash-Q4.gguf "What is 47 + 38?"

#include <varve/engine.h>

#include <exception>
#include <iostream>
#include <span>

int main(int argc, char** argv) try {
  const std::span arguments(argv, argc);
  if (arguments.size() != 3) {
    std::cerr << "usage: varve_example MODEL QUESTION\n";
    return 2;
  }

  const varve::Model model(arguments[1]);
  varve::Engine engine(model, {.context = 4096});

  const varve::Chat chat{.messages = {{.role = "user", .content = arguments[2]}}};
  engine.generate({.prompt = model.prompt(chat)}, [](const varve::Event& event) {
    if (event.kind == varve::Event::Kind::kAnswer) std::cout << event.text << std::flush;
    return true;  // False would cancel the reply.
  });
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
