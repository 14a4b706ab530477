// The whole C++ interface. lastbit/dlpack.h and the headers of lastbit/math are separate.
#pragma once

#include "lastbit/error.h"
#include "lastbit/functions.h"
#include "lastbit/fuse.h"
#include "lastbit/gradient.h"
#include "lastbit/random.h"
#include "lastbit/runtime.h"
#include "lastbit/shapes.h"
#include "lastbit/tensor.h"
