// Which of a model's layers have a window, and which RoPE each uses.
#pragma once

#include "model/architecture.h"

namespace pagoda {

class Config;

// Sets the architecture's ropes and its pattern, and its context if RoPE stretches that.
void read_layer_settings(const ModelFiles& files, const Config& config, const Family& family, Architecture& model);

}  // namespace pagoda
