#pragma once

#include "hub/cache.h"
#include "hub/download/connection.h"
#include "hub/download/partial_file.h"
#include "hub/download/progress.h"

namespace varve::hub {

/// Fetches what `partial` lacks over several connections, and hashes it meanwhile. It becomes the blob if the
/// digest is right, and is discarded if not. After any other failure it is kept for the next run.
void transfer(const Hub& hub, const HubFile& file, PartialFile& partial, Progress& progress);

}  // namespace varve::hub
