#include "kernels/cpu/operand.h"

#include <algorithm>

#include "base/units.h"

namespace pagoda::cpu {

void Operand::prepare(int slots, const PackedMatrix& first, const PackedMatrix* second) {
  columns_ = first.columns();
  token_bytes_ = 0;
  forms_.clear();
  for (const PackedMatrix* matrix : {&first, second}) {
    if (!matrix) continue;
    for (const PackedMatrix::Part& part : matrix->parts()) {
      const ProductKernel* kernel = &kernels_[static_cast<size_t>(part.type)];
      if (std::ranges::count(forms_, kernel, &Form::kernel) > 0) continue;
      const size_t bytes = kernel->input_bytes(columns_);
      forms_.push_back(
          {kernel, bytes, scratch_[forms_.size()].reserve<std::byte>(round_up(slots, kTileMultiple) * bytes)});
      token_bytes_ = std::max(token_bytes_, bytes);
    }
  }
}

void Operand::put(int slot, const float* row) const {
  for (const Form& form : forms_) form.kernel->encode_input(row, columns_, slot, form.data);
}

void Operand::multiply(const Stripe& stripe, const Upcoming& upcoming, int first_slot, const Output& output) const {
  const Form& form = *std::ranges::find(forms_, &kernels_[static_cast<size_t>(stripe.type)], &Form::kernel);
  form.kernel->multiply({stripe.data, upcoming, form.data + first_slot * form.token_bytes, columns_}, output);
}

}  // namespace pagoda::cpu
