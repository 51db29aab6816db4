// The GPU code is compiled once for each target, into a namespace of its own, so that one program can hold
// several.
#pragma once

#ifdef VARVE_SIMULATOR
#define VARVE_TARGET on_simulator
#else
#define VARVE_TARGET on_cuda
#endif
