#include "cuda/survey.h"

#include <chrono>
#include <latch>

#include "base/error.h"
#include "base/machine.h"
#include "base/units.h"
#include "engine/engine.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/device.h"
#include "model/memory_plan.h"
#include "model/model.h"

namespace pagoda::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double kCpuTolerance = 0.25;
constexpr int kCopies = 4;  // of weights and pages, taken in turn so that the L2 cache does not hold them

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

// The first two runs warm up, and make the graph.
double best_seconds(const std::function<void()>& run) {
  double best = INFINITY;
  for (int i = 0; i < 4; ++i) {
    const auto start = Clock::now();
    run();
    if (i >= 2) best = std::min(best, seconds_since(start));
  }
  return best;
}

class Surveyor {
 public:
  explicit Surveyor(const SurveySizes& sizes) : sizes_(sizes), shape_(sizes.timed) {}

  Survey run() {
    table_ = backend_->description() + "\n";
    measure_ceilings();
    const bool agrees = compare_with_cpu();
    time_attention();
    for (const DType type : {DType::kQ4_K, DType::kQ6_K, DType::kQ8_0, DType::kBF16}) time_products(type);
    for (const Recipe& recipe : {kQ4KM, kBf16}) time_workloads(recipe);
    return {table_, agrees};
  }

 private:
  void add(std::string_view what, std::string_view figure, std::string_view remark = "") {
    table_ += fmt::format("{:<52}{:>18}  {}\n", what, figure, remark);
  }
  std::string of_bandwidth(double bytes, double seconds) const {
    return fmt::format("{:.0f}% of the bandwidth", 100 * bytes / seconds / bytes_per_second_);
  }

  // The time of one call, from a step that is full of them.
  double seconds_per_call(const std::function<void()>& begin, const std::function<void(int copy)>& call) {
    const auto step = [&] {
      begin();
      for (int i = 0; i < sizes_.repeats; ++i) call(i % kCopies);
      backend_->submit();
      backend_->wait();
    };
    return best_seconds(step) / sizes_.repeats;
  }

  void measure_ceilings() {
    const auto device = cuda::open_device();
    const int side = sizes_.side;
    const size_t bytes = size_t{4} * side * side;
    const auto allocate = [&] {
      return std::shared_ptr<void>(device->allocate(bytes, cuda::Place::kVram),
                                   [&](void* memory) { device->release(memory, cuda::Place::kVram); });
    };
    const auto in = allocate(), out = allocate();
    const RandomTensor values(DType::kBF16, 2 * side, side, random_);
    device->copy(in.get(), values.view().data, bytes);
    const auto time = [&](const std::function<void()>& call) {
      return best_seconds([&] {
               for (int i = 0; i < sizes_.repeats; ++i) call();
               device->wait_for_all();
             }) /
             sizes_.repeats;
    };
    bytes_per_second_ = 2.0 * bytes / time([&] { device->copy(out.get(), in.get(), bytes); });
    add("Ceiling: copying, read and written", fmt::format("{:.0f} GB/s", bytes_per_second_ / 1e9));
    if (!device->card().has_cublas) return;
    const auto* factors = static_cast<const uint16_t*>(in.get());
    const Rows product{static_cast<float*>(out.get()), side, side, static_cast<size_t>(side)};
    const cuda::Gemm gemm{factors, factors + side * side, side, side, true, product, Write::kReplace};
    flops_ = 2.0 * side * side * side / time([&] { device->multiply(gemm); });
    add("Ceiling: cuBLASLt in BF16", fmt::format("{:.0f} TFLOP/s", flops_ / 1e12));
  }

  bool compare_with_cpu() {
    const ShapedModel model(sizes_.compared, kQ4KM);
    const int prompt_tokens = 2 * sizes_.tokens;
    const double error = relative_error(sample_logits(model.checkpoint(), *backend_, prompt_tokens),
                                        sample_logits(model.checkpoint(), *make_cpu_backend(threads_), prompt_tokens));
    const bool agrees = error < kCpuTolerance;
    add("A whole model's logits against the CPU's", fmt::format("{:.3f}", error),
        fmt::format("{}: the limit is {}", agrees ? "passed" : "FAILED", kCpuTolerance));
    return agrees;
  }

  // Every sequence decodes its last token.
  double attention_seconds(int shared_tokens, int own_tokens) {
    const int sequences = sizes_.sequences, length = shared_tokens + own_tokens;
    const int shared_pages = shared_tokens / kPageTokens, own_pages = own_tokens / kPageTokens;
    const int layers = shared_tokens > 0 ? kCopies : 1;
    const auto cache = backend_->make_cache({layers, shape_.heads, shape_.kv_heads, shape_.head_dim}, {},
                                            shared_pages + sequences * own_pages);
    const int width = (shape_.heads + 2 * shape_.kv_heads) * shape_.head_dim;
    const DeviceRows qkv(*backend_, random_floats(length * width, random_), width);
    const DeviceRows out(*backend_, sequences, shape_.heads * shape_.head_dim);

    const std::vector<TokenId> tokens(length);
    std::vector<std::vector<PageId>> tables(sequences);
    Batch batch;
    for (int sequence = 0; sequence < sequences; ++sequence) {
      std::vector<PageId>& table = tables[sequence];
      for (int i = 0; i < shared_pages + own_pages; ++i) {
        table.push_back(
            static_cast<PageId>(i < shared_pages ? i : shared_pages + (i - shared_pages) * sequences + sequence));
      }
      const Batch prompt{.chunks = {{tokens, 0, table}}};
      cache->begin_step(prompt);
      for (int layer = 0; layer < layers; ++layer) cache->store(layer, qkv, {}, {});
      backend_->submit();
      backend_->wait();
      batch.chunks.push_back({std::span(tokens).first(1), length - 1, table});
    }
    return seconds_per_call([&] { cache->begin_step(batch); },
                            [&](int copy) { cache->attend(copy % layers, qkv, Queries::kAll, out); });
  }

  void time_attention() {
    const int own_tokens = std::max(kPageTokens, sizes_.context / 32);
    const double apart = attention_seconds(0, sizes_.context), together = attention_seconds(sizes_.context, own_tokens);
    const double bytes = 4.0 * sizes_.sequences * sizes_.context * shape_.kv_heads * shape_.head_dim;
    add(fmt::format("Decode attention, {} x {} tokens", sizes_.sequences, sizes_.context),
        fmt::format("{:.0f} us", apart * 1e6), of_bandwidth(bytes, apart));
    add(fmt::format("The same shared, with {} of their own", own_tokens), fmt::format("{:.0f} us", together * 1e6),
        fmt::format("{:.1f} times as fast", apart / together));
  }

  void time_products(DType type) {
    const RandomTensor weights(type, shape_.ffn, shape_.hidden, random_);
    std::vector<Linear> linears(2 * std::min(kCopies, sizes_.repeats));
    for (Linear& linear : linears) linear.weights = backend_->load_matrix({&weights.view(), 1});
    const DeviceRows in(*backend_, random_floats(32 * shape_.hidden, random_), shape_.hidden);
    const DeviceRows out(*backend_, 32, shape_.ffn);
    std::string shares;
    for (const int tokens : {1, 16, 32}) {
      const auto call = [&](int copy) {
        backend_->activate(Rows(in).first(tokens), {}, linears[2 * copy], linears[2 * copy + 1], Activation::kSilu,
                           Rows(out).first(tokens));
      };
      const double bytes = 2.0 * weights.view().size_bytes();
      shares += fmt::format("{:5.0f}%", 100 * bytes / seconds_per_call([] {}, call) / bytes_per_second_);
    }
    add(fmt::format("Gate and up in {}, for 1, 16 and 32 tokens", info(type).name), shares, "of the bandwidth");
  }

  // Until all users have their answers.
  double serve(Engine& engine, int users, int shared_tokens, int prompt_tokens, int answer_tokens) {
    std::vector<TokenId> prompt(shared_tokens + prompt_tokens);
    const auto token = [&] { return static_cast<TokenId>(random_() % shape_.vocabulary); };
    std::ranges::generate(prompt, token);
    const auto finished = std::make_shared<std::latch>(users);
    const auto start = Clock::now();
    for (int user = 0; user < users; ++user) {
      std::generate(prompt.begin() + shared_tokens, prompt.end(), token);
      const Sampling sampling{.temperature = 0.7, .top_k = 40, .top_p = 0.9};
      engine.submit({.prompt = prompt, .max_tokens = answer_tokens, .sampling = sampling, .seed = random_()},
                    [finished](const TokenEvent& event) { finished->count_down(event.finish ? 1 : 0); });
    }
    finished->wait();
    return seconds_since(start);
  }

  void time_workloads(const Recipe& recipe) {
    const ShapedModel shaped(shape_, recipe);
    MemoryPlan plan;
    try {
      plan = plan_memory(shaped.checkpoint(), *backend_, {.context_tokens = 2 * sizes_.context});
    } catch (const Error&) {
      return add(recipe.name, "skipped", "the model does not fit this card");
    }
    const int pages = std::min(plan.pool_pages, sizes_.sequences * sizes_.context);
    Model model(shaped.checkpoint(), *backend_, pages, shape_.vocabulary);
    Engine engine(model, pages);
    const int tokens = sizes_.tokens, group = ceil_div(sizes_.crowd, 16), context = sizes_.context;
    const auto rate = [](double count, double seconds) { return fmt::format("{:.0f} tokens/s", count / seconds); };
    const auto row = [&](const std::string& what) { return fmt::format("{}: {}", recipe.name, what); };

    serve(engine, group, context, tokens, tokens);  // loads cuBLASLt's kernels, and teaches the scheduler the costs
    double weights = 0;
    for (const TensorView& tensor : shaped.checkpoint().tensors()) weights += tensor.rows * tensor.columns;
    const TensorView& embedding = shaped.checkpoint().embedding;
    const double read_bytes =
        shaped.checkpoint().weights_bytes() - (shaped.checkpoint().output ? embedding.size_bytes() : 0);
    for (const int users : {1, group}) {
      const double seconds = serve(engine, users, 0, 1, 2 * tokens);
      add(row(fmt::format("{} decoding", users)), rate(users * 2 * tokens, seconds),
          of_bandwidth(read_bytes * 2 * tokens, seconds));
    }
    add(row(fmt::format("{} users, {} in and {} out", sizes_.crowd, tokens, tokens)),
        rate(sizes_.crowd * 2 * tokens, serve(engine, sizes_.crowd, 0, tokens, tokens)), "in and out together");
    add(row(fmt::format("{} users behind one prompt of {}", group, context)),
        rate(group * tokens, serve(engine, group, context, 1, tokens)), "out, with the time of the prompt");

    const double seconds = serve(engine, 1, 0, context, 1);
    const double layer_weights =
        weights - (shaped.checkpoint().output ? 2.0 : 1.0) * embedding.rows * embedding.columns;
    const double attention = 1.0 * shape_.layers * context * shape_.heads * shape_.head_dim;
    add(row(fmt::format("Prefill of {} tokens", context)), rate(context, seconds),
        fmt::format("{:.0f}% of the arithmetic", 100 * 2 * (layer_weights + attention) * context / seconds / flops_));
  }

  const SurveySizes& sizes_;
  const ModelShape& shape_;
  int threads_ = available_cores();
  std::unique_ptr<Backend> backend_ = make_cuda_backend(cuda::open_device(), threads_);
  std::mt19937 random_{1};
  double bytes_per_second_ = NAN;
  double flops_ = NAN;
  std::string table_;
};

}  // namespace

Survey survey_card(const SurveySizes& sizes) { return Surveyor(sizes).run(); }

}  // namespace pagoda::test
