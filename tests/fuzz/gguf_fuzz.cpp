// The input is a GGUF file's header.

#include "fuzz/fuzz.h"
#include "fuzz/model_headers.h"

namespace pagoda::fuzz {

void try_input(std::string_view input) { read_model_headers({{"model.gguf", std::string(input)}}, "model.gguf"); }

}  // namespace pagoda::fuzz
