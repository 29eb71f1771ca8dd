#include "formats/hub/http.h"

#include <curl/curl.h>

#include <cctype>
#include <exception>

namespace pagoda::hub {
namespace {

constexpr int kMaxRedirects = 10;
constexpr long kBufferBytes = 512 << 10;

// "https://host:port", without any user name that the address holds.
std::string origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0);
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
    const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
    return std::string(text ? text : "");
  };
  return fmt::format("{}://{}:{}", part(CURLUPART_SCHEME), part(CURLUPART_HOST), part(CURLUPART_PORT));
}

// Carries a body to its reader, and the reader's exception round libcurl's C frames.
struct Receiver {
  const Http& http;
  const Request& request;
  std::exception_ptr failure;

  static size_t receive(char* data, size_t /*one*/, size_t bytes, void* context) {
    auto& self = *static_cast<Receiver*>(context);
    try {
      if (self.request.on_body && self.http.status() / 100 == 2) self.request.on_body({data, bytes});
      return bytes;
    } catch (...) {
      self.failure = std::current_exception();
      return CURL_WRITEFUNC_ERROR;
    }
  }
};

}  // namespace

Http::Http(const Settings& settings) : settings_(settings), curl_(curl_easy_init(), curl_easy_cleanup) {
  CURL* curl = curl_.get();
  PAGODA_CHECK(curl != nullptr);
  const long stall_seconds = settings.stall_timeout.count();
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "pagoda");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);  // or a timeout would still wait for a silent name server
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, kBufferBytes);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, stall_seconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, stall_seconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Receiver::receive);
  if (!settings.certificates.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, settings.certificates.c_str());
}

long Http::send(const Request& request) {
  std::string url = request.url;
  for (int hop = 0; hop <= kMaxRedirects; ++hop) {
    exchange(url, request);
    if (status() == 429 || status() >= 500) throw NetworkError("{} answered HTTP {}", origin_of(url), status());
    const char* next = nullptr;
    curl_easy_getinfo(curl_.get(), CURLINFO_REDIRECT_URL, &next);
    // The hub describes a large file in its redirect to the store, which is all that a HEAD is after.
    if (!next || (!request.on_body && !header("X-Linked-Size").empty())) return status();
    url = next;
  }
  throw Error("{} redirected more than {} times", origin_of(request.url), kMaxRedirects);
}

void Http::exchange(const std::string& url, const Request& request) {
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(nullptr, curl_slist_free_all);
  if (!settings_.token.empty() && origin_of(url) == origin_of(settings_.endpoint)) {
    headers.reset(curl_slist_append(nullptr, ("Authorization: Bearer " + settings_.token).c_str()));
  }
  const std::string last_byte =
      request.most_bytes > 0 ? std::to_string(request.first_byte + request.most_bytes - 1) : "";
  const std::string range = fmt::format("{}-{}", request.first_byte, last_byte);
  Receiver receiver{*this, request};

  CURL* curl = curl_.get();
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, request.on_body ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_RANGE, range == "0-" ? nullptr : range.c_str());
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, static_cast<long>(request.deadline.count()));
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &receiver);
  const CURLcode result = curl_easy_perform(curl);
  if (receiver.failure) std::rethrow_exception(receiver.failure);
  if (result != CURLE_OK) throw NetworkError("no answer from {} ({})", origin_of(url), curl_easy_strerror(result));
}

long Http::status() const {
  long code = 0;
  curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &code);
  return code;
}

std::string Http::header(const char* name) const {
  curl_header* found = nullptr;
  return curl_easy_header(curl_.get(), name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value : "";
}

std::string escape_path(std::string_view path) {
  std::string escaped;
  for (const char c : path) {
    const auto byte = static_cast<unsigned char>(c);
    const bool is_plain = std::isalnum(byte) || std::string_view("/-._~").find(c) != std::string_view::npos;
    escaped += is_plain ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return escaped;
}

}  // namespace pagoda::hub
