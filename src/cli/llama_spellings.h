// llama.cpp's flags, so that a pasted command line works.
#pragma once

#include <string>
#include <vector>

namespace pagoda {

// Gives each of its flags our name, and drops those that ask for what we always do.
std::vector<std::string> translate_llama_spellings(const std::vector<std::string>& arguments);

}  // namespace pagoda
