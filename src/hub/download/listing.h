#pragma once

#include <map>
#include <string>
#include <vector>

#include "hub/cache.h"
#include "hub/download/connection.h"

namespace varve::hub {

/// The files of a repository at the head of its main branch, less those whose paths are not safe.
class Listing {
 public:
  Listing(Connection& connection, const std::string& repository);

  [[nodiscard]] std::vector<std::string> paths() const;
  /// Throws if the hub gave no digest or size that the file could be checked against.
  [[nodiscard]] const HubFile& file(const std::string& path) const;

 private:
  std::map<std::string, HubFile> files_;
};

}  // namespace varve::hub
