#include "server/web/markdown.h"

#include <cmark-gfm-extension_api.h>
#include <cmark-gfm.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <vector>

// Its own header includes a config.h that the library does not install.
extern "C" void cmark_gfm_core_extensions_ensure_registered();

namespace varve::server::web {
namespace {

constexpr std::size_t kMaxBytes = std::size_t{256} << 10U;
constexpr std::size_t kMaxMarksInRow = 500;  ///< Nested lists, quotes and emphasis take quadratic time.
constexpr std::size_t kMaxCells = 200'000;   ///< Every row of a table is filled up to the width of the first.
constexpr int kOptions =
    CMARK_OPT_VALIDATE_UTF8 | CMARK_OPT_HARDBREAKS | CMARK_OPT_STRIKETHROUGH_DOUBLE_TILDE;

template <auto kFree>
struct Free {
  template <class T>
  void operator()(T* pointer) const {
    kFree(pointer);
  }
};

bool renders_quickly(std::string_view text) {
  if (text.size() > kMaxBytes) return false;
  std::size_t marks = 0;
  std::size_t columns = 0;
  std::size_t widest = 0;
  std::size_t cells = 0;
  char previous = 0;
  for (const char byte : text) {
    marks = std::string_view(" \t>-+*_[!.)0123456789").find(byte) == std::string_view::npos ? 0 : marks + 1;
    if (byte == '|') widest = std::max(widest, ++columns);
    if (byte == '\n' || byte == '\r') {
      if (byte == previous) widest = 0;  // A blank line ends a table.
      cells += widest;
      columns = 0;
    }
    if (marks > kMaxMarksInRow || cells > kMaxCells) return false;
    previous = byte;
  }
  return true;
}

std::string as_plain_text(std::string_view text) {
  std::string html = "<p class=\"plain\">";
  for (const char byte : text) {
    html += byte == '<' ? "&lt;" : byte == '&' ? "&amp;" : std::string_view(&byte, 1);
  }
  return html + "</p>";
}

/// Safe mode would drop HTML, where the reader wants to see it; and an image would be fetched unasked.
void defuse(cmark_node* document) {
  std::vector<cmark_node*> nodes;
  const std::unique_ptr<cmark_iter, Free<cmark_iter_free>> walk(cmark_iter_new(document));
  for (cmark_event_type event{}; (event = cmark_iter_next(walk.get())) != CMARK_EVENT_DONE;) {
    if (event == CMARK_EVENT_ENTER) nodes.push_back(cmark_iter_get_node(walk.get()));
  }
  for (cmark_node* node : nodes) {
    const cmark_node_type type = cmark_node_get_type(node);
    cmark_node* harmless = nullptr;
    if (type == CMARK_NODE_HTML_BLOCK || type == CMARK_NODE_HTML_INLINE) {
      harmless = cmark_node_new(type == CMARK_NODE_HTML_BLOCK ? CMARK_NODE_CODE_BLOCK : CMARK_NODE_TEXT);
      cmark_node_set_literal(harmless, cmark_node_get_literal(node));
    } else if (type == CMARK_NODE_IMAGE) {
      harmless = cmark_node_new(CMARK_NODE_LINK);
      cmark_node_set_url(harmless, cmark_node_get_url(node));
      while (cmark_node* child = cmark_node_first_child(node)) cmark_node_append_child(harmless, child);
    } else {
      continue;
    }
    cmark_node_free(cmark_node_replace(node, harmless) != 0 ? node : harmless);
  }
}

}  // namespace

std::string render_markdown(std::string_view text) {
  if (!renders_quickly(text)) return as_plain_text(text);
  // While it parses, the library keeps its extensions' special characters in a global table.
  static std::mutex library;
  const std::scoped_lock lock(library);
  cmark_gfm_core_extensions_ensure_registered();
  const std::unique_ptr<cmark_parser, Free<cmark_parser_free>> parser(cmark_parser_new(kOptions));
  for (const char* name : {"table", "strikethrough", "autolink", "tasklist"}) {
    cmark_parser_attach_syntax_extension(parser.get(), cmark_find_syntax_extension(name));
  }
  cmark_parser_feed(parser.get(), text.data(), text.size());
  const std::unique_ptr<cmark_node, Free<cmark_node_free>> document(cmark_parser_finish(parser.get()));
  defuse(document.get());
  const std::unique_ptr<char, Free<std::free>> html(
      cmark_render_html(document.get(), kOptions, cmark_parser_get_syntax_extensions(parser.get())));
  return html.get();
}

}  // namespace varve::server::web
