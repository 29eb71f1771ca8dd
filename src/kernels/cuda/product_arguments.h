// What the host hands to the kernels of products, adapters and experts. See arguments.h.
#pragma once

#include "base/tensor.h"
#include "kernels/cuda/arguments.h"
#include "kernels/cuda/sample_arguments.h"

namespace pagoda::cuda {

// The 16-bit inputs of a product: a row for each token, padded with zeros to its stride.
struct Inputs {
  uint16_t* values;
  int stride;
  float* scales;  // what each row must be multiplied by
  bool bf16;
  bool operator==(const Inputs&) const = default;
};

struct PrepareArguments {
  Rows in;
  NormView norm;
  Inputs out;
  bool operator==(const PrepareArguments&) const = default;
};

// In the layout of weight_layout.h.
struct WeightView {
  const std::byte* data = nullptr;
  int slabs = 0;  // across a row
  bool operator==(const WeightView&) const = default;
};

// Consecutive rows that go through the same expert or adapter. Lists are padded with empty teams.
struct alignas(16) Team {
  int member = 0;
  int first_row = 0;
  int rows = 0;
};

// Adapters. A kernel first lowers each token to its adapter's ranks; the product's epilogue then lifts it.

struct TileRange {
  int first = 0;
  int count = 0;
};

// The down matrices of all that update one matrix, in F16.
struct Lowering {
  WeightView down;
  const TileRange* ranges = nullptr;  // by adapter
  int adapters = 0;
  int most_tiles = 0;
  bool operator==(const Lowering&) const = default;
};

// A row of `out` gets the ranks of `first`, and from its `most_tiles` on those of `second`.
struct LowerArguments {
  Lowering first;
  Lowering second;
  Inputs in;
  const Team* teams;
  Rows out;
  bool operator==(const LowerArguments&) const = default;
};

// What one adapter adds to one tile of outputs. For each 8 ranks, `up` holds those of each output in turn, in F16.
struct alignas(16) Lift {
  uint32_t first_octet = 0;  // in `up`
  int first_rank = 0;
  int ranks = 0;  // a multiple of 8
  float scale = 0;
};

struct Lifting {
  const Lift* lifts = nullptr;  // by tile, and then by adapter
  const uint16_t* up = nullptr;
  int tiles = 0;
  int adapters = 0;
  const int* token_adapters = nullptr;
  const float* lowered = nullptr;
  int stride = 0;  // of `lowered`
  bool operator==(const Lifting&) const = default;
};

// Experts

struct Choice {
  int expert;
  float weight;
  int row;  // among all choices, sorted by expert
};

// Sorting takes a single block, which for a few tokens also has the time to choose.
struct RouteArguments {
  Rows logits;
  int active;
  bool renormalised;
  bool chooses;
  bool sorts;
  Choice* choices;  // `active` for each token
  int* tokens;      // by row
  Team* teams;
  int team_count;
  int team_rows;  // at most
  bool operator==(const RouteArguments&) const = default;
};

struct BlendArguments {
  Rows results;
  const Choice* choices;
  int active;
  Rows out;
  bool operator==(const BlendArguments&) const = default;
};

// Products

enum class Combine { kReplace, kAdd, kActivate, kMultiply, kGate };

struct Addends {
  const float* bias = nullptr;
  Lifting lifting;
  bool operator==(const Addends&) const = default;
};

// What becomes of a product's sums. With kGate there are two products: out = activation(first) × second.
struct Epilogue {
  Rows out;
  int first_output;  // of the matrix, which `out` starts with
  Combine combine;
  Activation activation;
  const float* scales;
  Addends first;
  Addends second;
  bool operator==(const Epilogue&) const = default;
};

// With teams, the matrices and biases are stacks, and each team's rows go through one of them.
struct Routing {
  const Team* teams = nullptr;
  const int* tokens = nullptr;  // each row's input; none if it has the row's own number
  bool operator==(const Routing&) const = default;
};

// A warp multiplies a pair of tiles: neighbours in `first`, or one of each matrix for kGate.
struct ProductArguments {
  WeightView first;
  WeightView second;
  int tiles;  // of each matrix in a stack
  Routing routing;
  Inputs in;
  int pairs;
  int splits;  // the warps that share a pair
  Epilogue epilogue;
  bool operator==(const ProductArguments&) const = default;
};

struct ExpandArguments {
  WeightView weights;
  int first_tile;
  uint16_t* out;
  bool operator==(const ExpandArguments&) const = default;
};

struct FinishArguments {
  Rows sums;
  Rows second_sums;
  Epilogue epilogue;
  bool operator==(const FinishArguments&) const = default;
};

struct EmbedArguments {
  WeightView table;
  DType type;
  const int32_t* ids;
  const Drawn* previous;
  Rows out;
  bool adds;
  bool operator==(const EmbedArguments&) const = default;
};

}  // namespace pagoda::cuda
