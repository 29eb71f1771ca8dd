// The operations that a device offers to the forward pass.
#pragma once

namespace pagoda {

class Backend {
 public:
  virtual ~Backend() = default;
};

}  // namespace pagoda
