#include "formats/hub/repository.h"

#include <charconv>

#include "base/units.h"
#include "formats/diagnose.h"
#include "formats/json_file.h"
#include "formats/safetensors.h"

namespace pagoda::hub {
namespace {

constexpr size_t kMaxListingBytes = 32 << 20;

std::string string_at(const nlohmann::json& object, const char* key) {
  const auto entry = object.find(key);
  return entry != object.end() && entry->is_string() ? entry->get<std::string>() : "";
}

Listing parse_listing(std::string_view text) {
  nlohmann::json reply = parse_json_object(text, "the hub's list of files");
  Listing listing{.commit = string_at(reply, "sha")};
  if (!is_hex(listing.commit, kSha1Digits)) throw Error("the hub gave {} as the commit", excerpt(listing.commit));
  for (const nlohmann::json& sibling : reply["siblings"]) {
    if (std::string name = string_at(sibling, "rfilename"); is_inner_path(name)) listing.files.insert(std::move(name));
  }
  return listing;
}

std::optional<uint64_t> parse_size(std::string_view text) {
  uint64_t size = 0;
  if (std::from_chars(text.begin(), text.end(), size).ec != std::errc()) return std::nullopt;
  return size;
}

}  // namespace

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

Repository::Repository(Settings settings, std::string name)
    : settings_(std::move(settings)), name_(std::move(name)), http_(settings_) {}

std::string Repository::url_of(const std::string& commit, const std::string& file) const {
  return fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, name_, commit, escape_path(file));
}

void Repository::check_status(long status, std::string_view subject) const {
  if (status / 100 == 2 || status / 100 == 3) return;
  const char* token_advice = settings_.token.empty() ? "set HF_TOKEN" : "check that your token allows it";
  if (http_.header("X-Error-Code") == "GatedRepo") {
    throw Error("the model is gated; accept its terms on its page on the hub, and {}", token_advice);
  }
  // The hub does not tell a stranger whether a repository is private or absent.
  if (status == 401 || status == 403 || status == 404) {
    throw Error(
        "no such file or folder here, and the hub has no {} for you (HTTP {}); check the name, or if it is "
        "private {}",
        subject, status, token_advice);
  }
  throw Error("the hub answered HTTP {} when asked for the {}", status, subject);
}

Listing Repository::list(std::chrono::milliseconds deadline) {
  std::string text;
  const auto collect = [&](std::string_view piece) {
    if (text.size() > kMaxListingBytes) {
      throw Error("the hub's list of files is over the limit of {}", format_bytes(kMaxListingBytes));
    }
    text += piece;
  };
  const std::string url = fmt::format("{}/api/models/{}/revision/main", settings_.endpoint, name_);
  check_status(http_.send({.url = url, .deadline = deadline, .on_body = collect}), "model of that name");
  return parse_listing(text);
}

RemoteFile Repository::describe(const std::string& commit, const std::string& file) {
  RemoteFile remote{.name = file, .url = url_of(commit, file)};
  check_status(http_.send({.url = remote.url}), "file " + file);
  const auto linked_or = [&](const char* linked, const char* plain) {
    const std::string value = http_.header(linked);
    return value.empty() ? http_.header(plain) : value;
  };
  remote.size_bytes = parse_size(linked_or("X-Linked-Size", "Content-Length"));
  remote.hash = linked_or("X-Linked-Etag", "ETag");
  if (remote.hash.starts_with("W/")) remote.hash.erase(0, 2);
  std::erase(remote.hash, '"');
  if (is_hex(remote.hash, kSha1Digits) || is_hex(remote.hash, kSha256Digits)) return remote;
  throw Error("the hub gave {} as the checksum of {}, so it cannot be verified", excerpt(remote.hash), file);
}

std::string Repository::read_json_text(const std::string& commit, const std::string& file) {
  std::string text;
  const auto collect = [&](std::string_view piece) { check_json_size(text.append(piece).size(), file); };
  check_status(http_.send({.url = url_of(commit, file), .on_body = collect}), "file " + file);
  return text;
}

FilePart Repository::read_part(const std::string& commit, const std::string& file, uint64_t offset, uint64_t bytes) {
  const auto refusal = [&] {
    return Error("the hub does not serve parts of {}; `pagoda pull` downloads it whole", file);
  };
  FilePart part;
  const auto collect = [&](std::string_view piece) {
    if (http_.status() != 206 || part.bytes.size() + piece.size() > bytes) throw refusal();
    part.bytes += piece;
  };
  check_status(http_.send({.url = url_of(commit, file), .first_byte = offset, .most_bytes = bytes, .on_body = collect}),
               "file " + file);
  const std::string range = http_.header("Content-Range");  // "bytes 0-7/1234"
  const auto size = parse_size(range.substr(range.rfind('/') + 1));
  if (!size) throw refusal();
  part.file_bytes = *size;
  return part;
}

}  // namespace pagoda::hub
