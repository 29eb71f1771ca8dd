// A set of strings that is searched one byte at a time.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace pagoda::bpe {

class Trie {
 public:
  // A prefix of some of the strings. The root is no node's child, so it also stands for "none".
  using Node = uint32_t;
  static constexpr Node kRoot = 0;

  void add(std::string_view text, int value) {
    Node node = kRoot;
    for (const char byte : text) {
      if (child(node, byte) == kRoot) add_child(node, byte);
      node = child(node, byte);
    }
    nodes_[node].value = value;
  }

  Node child(Node parent, char byte) const {
    if (parent == kRoot) return first_bytes_[static_cast<unsigned char>(byte)];
    Node node = nodes_[parent].first_child;
    while (node != kRoot && nodes_[node].byte != byte) node = nodes_[node].sibling;
    return node;
  }

  // Whether some string starts with these bytes.
  template <class Iterator>
  bool has_prefix(Iterator first, const Iterator& last) const {
    for (Node node = kRoot; first != last; ++first) {
      node = child(node, *first);
      if (node == kRoot) return false;
    }
    return true;
  }

  int value(Node node) const { return nodes_[node].value; }  // -1 where no string ends

 private:
  struct Entry {
    Node first_child = kRoot;
    Node sibling = kRoot;
    int value = -1;
    char byte = 0;
  };

  void add_child(Node parent, char byte) {
    const auto node = static_cast<Node>(nodes_.size());
    nodes_.push_back({.sibling = nodes_[parent].first_child, .byte = byte});
    nodes_[parent].first_child = node;
    if (parent == kRoot) first_bytes_[static_cast<unsigned char>(byte)] = node;
  }

  std::vector<Entry> nodes_{1};
  std::array<Node, 256> first_bytes_{};
};

}  // namespace pagoda::bpe
