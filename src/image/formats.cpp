#include "image/formats.h"

#include <png.h>
#include <turbojpeg.h>
#include <webp/decode.h>

#include <format>
#include <memory>
#include <utility>

#include "base/printable.h"
#include "varve/error.h"

namespace varve::image {
namespace {

constexpr int kFourChannels = 4;

const std::uint8_t* data_of(std::string_view file) {
  return reinterpret_cast<const std::uint8_t*>(file.data());
}

Error damaged(std::string_view format, std::string_view detail) {
  return {std::format("the {} image is damaged: {}", format, printable(detail)),
          "save it again, and send all of it"};
}

Pixels with_four_channels(Size size) {
  return {size, std::vector<std::uint8_t>(kFourChannels * size.area())};
}

/// Makes each colour `mix(colour, fourth channel)` / 255, in place.
template <class Mix>
Pixels fold_fourth_channel(Pixels pixels, const Mix& mix) {
  std::uint8_t* to = pixels.bytes.data();
  for (const std::uint8_t *from = to, *end = to + pixels.bytes.size(); from != end; from += kFourChannels) {
    for (int channel = 0; channel < Pixels::kChannels; ++channel)
      *to++ = static_cast<std::uint8_t>((mix(from[channel], from[3]) + 127) / 255);
  }
  pixels.bytes.resize(Pixels::kChannels * pixels.size.area());
  return pixels;
}

Pixels on_white(Pixels pixels) {
  return fold_fourth_channel(std::move(pixels),
                             [](int colour, int alpha) { return colour * alpha + 255 * (255 - alpha); });
}

class Jpeg {
 public:
  explicit Jpeg(std::string_view file) : file_(file) {
    // Real files have about ten scans, and each one costs a pass over the image.
    constexpr int kMostScans = 100;
    tj3Set(handle_.get(), TJPARAM_SCANLIMIT, kMostScans);
    check(tj3DecompressHeader(handle_.get(), data_of(file), file.size()));
  }

  [[nodiscard]] Size size() const {
    return {tj3Get(handle_.get(), TJPARAM_JPEGWIDTH), tj3Get(handle_.get(), TJPARAM_JPEGHEIGHT)};
  }

  [[nodiscard]] Pixels decode() const {
    const int space = tj3Get(handle_.get(), TJPARAM_COLORSPACE);
    const bool is_ink = space == TJCS_CMYK || space == TJCS_YCCK;
    Pixels pixels = is_ink ? with_four_channels(size()) : Pixels{size()};
    check(tj3Decompress8(handle_.get(), data_of(file_), file_.size(), pixels.bytes.data(), 0,
                         is_ink ? TJPF_CMYK : TJPF_RGB));
    if (!is_ink) return pixels;
    // Files hold the inks inverted.
    return fold_fourth_channel(std::move(pixels), [](int colour, int key) { return colour * key; });
  }

 private:
  /// Some cameras' files give these warnings, and have all their pixels.
  void check(int status) const {
    if (status == 0) return;
    const std::string_view message = tj3GetErrorStr(handle_.get());
    const auto says = [&](std::string_view words) { return message.find(words) != std::string_view::npos; };
    if (tj3GetErrorCode(handle_.get()) != TJERR_WARNING || !(says("extraneous bytes") || says("Invalid SOS")))
      throw damaged("JPEG", message);
  }

  std::string_view file_;
  std::unique_ptr<void, decltype(&tj3Destroy)> handle_{tj3Init(TJINIT_DECOMPRESS), tj3Destroy};
};

class Png {
 public:
  explicit Png(std::string_view file) {
    if (png_image_begin_read_from_memory(&image_, file.data(), file.size()) == 0)
      throw damaged("PNG", image_.message);
  }
  ~Png() { png_image_free(&image_); }
  Png(const Png&) = delete;
  Png& operator=(const Png&) = delete;

  [[nodiscard]] Size size() const {
    return {static_cast<int>(image_.width), static_cast<int>(image_.height)};
  }

  Pixels decode() {
    const bool has_alpha = (image_.format & PNG_FORMAT_FLAG_ALPHA) != 0;
    image_.format = has_alpha ? PNG_FORMAT_RGBA : PNG_FORMAT_RGB;
    image_.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
    Pixels pixels = has_alpha ? with_four_channels(size()) : Pixels{size()};
    if (png_image_finish_read(&image_, nullptr, pixels.bytes.data(), 0, nullptr) == 0)
      throw damaged("PNG", image_.message);
    if (!has_alpha) return pixels;
    return on_white(std::move(pixels));
  }

 private:
  png_image image_{.version = PNG_IMAGE_VERSION};
};

class Webp {
 public:
  explicit Webp(std::string_view file) : file_(file) {
    if (WebPGetFeatures(data_of(file), file.size(), &features_) != VP8_STATUS_OK)
      throw damaged("WebP", "its header cannot be read");
    if (features_.has_animation != 0) throw Error("the WebP image is an animation", "send one of its frames");
  }

  [[nodiscard]] Size size() const { return {features_.width, features_.height}; }

  [[nodiscard]] Pixels decode() const {
    Pixels pixels = with_four_channels(size());
    if (WebPDecodeRGBAInto(data_of(file_), file_.size(), pixels.bytes.data(), pixels.bytes.size(),
                           kFourChannels * features_.width) == nullptr)
      throw damaged("WebP", "its pixels cannot be read");
    return on_white(std::move(pixels));
  }

 private:
  std::string_view file_;
  WebPBitstreamFeatures features_{};
};

/// Clients often name the wrong type, so only the file's first bytes count.
template <class Use>
auto with_format(std::string_view file, const Use& use) {
  if (file.starts_with("\xFF\xD8\xFF")) return use(Jpeg(file));
  if (file.starts_with("\x89PNG")) return use(Png(file));
  if (file.size() > 12 && file.starts_with("RIFF") && file.substr(8, 4) == "WEBP") return use(Webp(file));
  throw Error("the image is not a JPEG, PNG or WebP file", "convert it to one of those");
}

}  // namespace

Size stored_size(std::string_view file) {
  return with_format(file, [](auto&& format) { return format.size(); });
}

Pixels decode_stored(std::string_view file) {
  return with_format(file, [](auto&& format) { return format.decode(); });
}

}  // namespace varve::image
