#include "sim/kv_publisher.h"

#include <msgpack.h>

#include <algorithm>
#include <limits>
#include <span>

#include "sim/instance.h"

namespace drover::sim {

using discovery::sequence_frame;
using discovery::ZmqSocket;

// Appends MessagePack to a string. Fields' names are left out of the array form.
class KvPublisher::Packer {
 public:
  Packer(std::string& out, bool named) : packer_{&out, append}, named_(named) {}

  Packer& field(std::string_view name) { return named_ ? text(name) : *this; }
  Packer& record(std::size_t fields) {
    return named_ ? add(msgpack_pack_map, fields) : list(fields);
  }
  Packer& list(std::size_t size) { return add(msgpack_pack_array, size); }
  Packer& number(std::uint64_t value) { return add(msgpack_pack_uint64, value); }
  Packer& real(double value) { return add(msgpack_pack_double, value); }
  Packer& nil() { return add(msgpack_pack_nil); }

  // Nil if it is empty.
  Packer& text(std::string_view value) {
    return value.empty() ? nil() : add(msgpack_pack_str_with_body, value.data(), value.size());
  }

  Packer& numbers(const auto& values) {
    list(values.size());
    for (const auto value : values) number(value);
    return *this;
  }

 private:
  static int append(void* out, const char* bytes, std::size_t size) {
    static_cast<std::string*>(out)->append(bytes, size);
    return 0;
  }

  Packer& add(auto pack, auto... values) {
    pack(&packer_, values...);
    return *this;
  }

  msgpack_packer packer_;
  bool named_;
};

KvPublisher::KvPublisher(const Options& options, const net::HostPort& endpoint)
    : options_(options),
      host_(endpoint.host),
      topic_(fmt::format("kv@{}@{}", endpoint.text(), options.models.front())) {}

Result<> KvPublisher::open(std::size_t index) {
  const KvEventOptions& options = options_.kv_events;
  const auto bind = [&](ZmqSocket& socket, std::uint16_t port, std::string& bound) {
    if (port != 0) port += index;
    return socket.bind("tcp://" + net::HostPort{host_, port}.text()).transform([&](auto address) {
      bound = std::move(address);
    });
  };
  auto publisher = ZmqSocket::open(ZmqSocket::Kind::publisher, 100'000);
  if (!publisher) return Failure(publisher.error());
  socket_ = std::move(*publisher);
  auto opened =
      options.port ? bind(*socket_, *options.port, address_) : socket_->connect(options.connect);
  if (!opened) return opened;
  tasks_.spawn(send_batches());
  tasks_.spawn(count_subscribers());
  if (!options.replay_port) return {};

  auto router = ZmqSocket::open(ZmqSocket::Kind::router, 100'000);
  if (!router) return Failure(router.error());
  replay_socket_ = std::move(*router);
  tasks_.spawn(serve_replays());
  return bind(*replay_socket_, *options.replay_port, replay_address_);
}

KvPublisher::Packer KvPublisher::add_event(std::string_view type, std::size_t fields) {
  ++event_count_;
  added_.notify_all();
  return Packer(events_, !options_.kv_events.arrays).record(fields + 1).field("type").text(type);
}

KvCache::Observer KvPublisher::observer() {
  const auto evicted = [this](BlockHash hash) {
    Packer event = add_event("BlockRemoved", 3);
    event.field("block_hashes").list(1).number(hash);
    event.field("medium").text("GPU").field("group_idx").number(0);
  };
  return {evicted, [this] { add_event("AllBlocksCleared", 0); }};
}

void KvPublisher::stored(const Sequence& sequence, std::size_t first_block, std::string_view prompt,
                         std::string_view salt) {
  const std::span blocks = std::span(sequence.blocks).subspan(first_block);
  const std::size_t block_bytes = options_.engine.block_size * bytes_per_token;
  const std::string& adapter = sequence.adapter;
  Packer event = add_event("BlockStored", 10);
  event.field("block_hashes").numbers(blocks).field("parent_block_hash");
  first_block == 0 ? event.nil() : event.number(sequence.blocks[first_block - 1]);
  event.field("token_ids")
      .numbers(token_ids(prompt.substr(first_block * block_bytes, blocks.size() * block_bytes)));
  event.field("block_size").number(options_.engine.block_size).field("lora_id");
  adapter.empty() ? event.nil() : event.number(1);
  event.field("medium").text("GPU").field("lora_name").text(adapter);
  event.field("extra_keys").list(blocks.size());
  for (std::size_t block = first_block; block < sequence.blocks.size(); ++block) {
    const bool salted = block == 0 && !salt.empty();
    const std::size_t keys = (adapter.empty() ? 0 : 1) + (salted ? 1 : 0);
    keys == 0 ? event.nil() : event.list(keys);
    if (!adapter.empty()) event.text(adapter);
    if (salted) event.text(salt);
  }
  event.field("group_idx").number(0).field("kv_cache_spec_kind").text("full_attention");
}

Task<> KvPublisher::send_batches() {
  while (true) {
    while (event_count_ == 0) co_await added_.wait();
    std::string& batch = history_.emplace_back();
    Packer(batch, false).list(3).real(unix_seconds()).list(std::exchange(event_count_, 0));
    batch += std::exchange(events_, {});
    Packer(batch, false).number(0);  // The rank.
    socket_->send({topic_, sequence_frame(sent_++), batch});
    const std::size_t kept = replay_socket_ ? options_.kv_events.replay_batches : 0;
    if (history_.size() > kept) history_.pop_front();
  }
}

Task<> KvPublisher::count_subscribers() {
  while (true) {
    const ZmqSocket::Message message = co_await socket_->receive();
    if (message.frames.front().starts_with('\1')) ++subscribers_;
    if (message.frames.front().starts_with('\0') && subscribers_ > 0) --subscribers_;
  }
}

Task<> KvPublisher::serve_replays() {
  while (true) {
    const ZmqSocket::Message request = co_await replay_socket_->receive();
    const auto wanted = discovery::read_sequence(request.frames.back());
    if (request.frames.size() != 3 || !wanted) continue;
    const std::string& client = request.frames.front();
    const std::uint64_t oldest = sent_ - history_.size();
    for (std::uint64_t number = std::max(oldest, *wanted); number < sent_; ++number) {
      replay_socket_->send({client, "", topic_, sequence_frame(number), history_[number - oldest]});
    }
    const std::string end = sequence_frame(std::numeric_limits<std::uint64_t>::max());
    replay_socket_->send({client, "", "", end, ""});
  }
}

}  // namespace drover::sim
