#include "discovery/kv_events.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/log.h"
#include "discovery/kv_metrics.h"
#include "discovery/kv_socket.h"
#include "discovery/kv_stream.h"

namespace drover::discovery {
namespace {

constexpr int subscriber_queue = 1000;
constexpr Duration redial_pause = 1s;
constexpr Duration dial_patience = 30s;  // Before a warning; the dialling goes on.

// An endpoint, and what to add to the first port of events and of replay to reach its own.
struct Publisher {
  std::shared_ptr<routing::Endpoint> endpoint;
  std::uint32_t offset = 0;

  auto operator<=>(const Publisher&) const = default;
};

// The offset is the rank. Endpoints that were merely listed all have rank 0, so those of one host
// take consecutive offsets in the order of their ports.
std::vector<Publisher> publishers_in(const routing::RouteTable& table,
                                     routing::Balancer& balancer) {
  std::vector<Publisher> publishers;
  publishers.reserve(table.endpoints.size());
  for (const auto& endpoint : table.endpoints) {
    publishers.emplace_back(endpoint, balancer.with_state(*endpoint, [](const auto& state) {
      return state.facts.rank;
    }));
  }
  const auto address = [](const Publisher& one) -> const net::HostPort& {
    return one.endpoint->origin().address;
  };
  std::ranges::sort(publishers, {}, [&](const Publisher& one) {
    return std::tie(address(one).host, one.offset, address(one).port);
  });
  for (std::size_t i = 1; i < publishers.size(); ++i) {
    const Publisher& before = publishers[i - 1];
    if (address(before).host != address(publishers[i]).host) continue;
    const bool same_engine = address(before).port == address(publishers[i]).port;
    publishers[i].offset = std::max(publishers[i].offset, before.offset + (same_engine ? 0 : 1));
  }
  return publishers;
}

// Empty if there is no such port.
std::string zmq_address(const Publisher& publisher, std::uint16_t first_port) {
  const std::uint32_t port = first_port + publisher.offset;
  if (first_port == 0 || port > 65535) return "";
  const std::string& host = publisher.endpoint->origin().address.host;
  return "tcp://" + net::HostPort{host, static_cast<std::uint16_t>(port)}.text();
}

// The frames are the topic, the sequence number and the payload.
std::optional<std::uint64_t> sequence_of(const ZmqSocket::Message& message) {
  return message.frames.size() == 3 ? read_sequence(message.frames[1]) : std::nullopt;
}

// From kv@POD@MODEL.
std::string_view pod_in(std::string_view topic) {
  const auto parts = cut(topic, "@");
  return parts ? parts->second.substr(0, parts->second.find('@')) : "";
}

}  // namespace

class KvEvents::Followers {
 public:
  Followers(KvOptions options, routing::Balancer& balancer)
      : options_(std::move(options)), balancer_(&balancer) {}

  Result<> start() {
    if (options_.bind.empty()) return {};
    auto opened = open_subscriber();
    if (!opened) return Failure(opened.error());
    bound_ = std::move(*opened);
    const auto address = bound_->bind(options_.bind);
    if (!address) return wrap(address.error(), "KV events");
    log::info("listening for KV events", {{"address", *address}});
    tasks_.spawn(read_bound());
    tasks_.spawn(watch_bound());
    return {};
  }

  void set_table(const routing::RouteTable& table) {
    std::vector<Publisher> publishers = publishers_in(table, *balancer_);
    std::ranges::sort(publishers);
    std::erase_if(followers_, [&](const auto& entry) {
      return !std::ranges::binary_search(publishers, entry.first);
    });
    by_name_.clear();
    for (const Publisher& publisher : publishers) {
      const KvStream::Options stream{zmq_address(publisher, options_.replay_port),
                                     options_.speculative ? options_.speculative_ttl : 0s};
      const auto [entry, is_new] =
          followers_.try_emplace(publisher, publisher, stream, *balancer_, counts_);
      Follower& follower = entry->second;
      if (!options_.bind.empty()) {
        add_names(follower);
      } else if (is_new) {
        follower.dialler.spawn(dial(follower.stream, zmq_address(publisher, options_.port)));
      }
    }
  }

  void report(Metrics::Families& families) const {
    std::vector<const KvStream*> streams;
    streams.reserve(followers_.size());
    for (const auto& [publisher, follower] : followers_) streams.push_back(&follower.stream);
    add_kv_metrics(families, counts_, streams);
  }

 private:
  struct Follower {
    Follower(const Publisher& publisher, const KvStream::Options& options,
             routing::Balancer& balancer, KvCounts& counts)
        : offset(publisher.offset), stream(publisher.endpoint, options, balancer, counts) {}

    std::uint32_t offset;
    int connection = -1;  // By which it last reached the bound socket.
    std::uint32_t sending_rank = 0;
    KvStream stream;
    TaskGroup dialler;
  };

  Result<std::unique_ptr<ZmqSocket>> open_subscriber() const {
    auto socket = ZmqSocket::open(ZmqSocket::Kind::subscriber, subscriber_queue);
    if (!socket) return socket;
    (*socket)->subscribe(options_.topic);
    if (const auto watching = (*socket)->watch(); !watching) return Failure(watching.error());
    return socket;
  }

  // A new socket for each connection: libzmq does not redial after an oversized frame, and would
  // hand out an old connection's messages after a new one had begun.
  Task<> dial(KvStream& stream, std::string address) {
    while (true) {
      const auto socket = open_subscriber();
      const auto dialled =
          socket.and_then([&](const auto& open) { return open->connect(address); });
      if (dialled) {
        co_await race(read_dialled(**socket, stream), watch_dialled(**socket, stream, address));
        stream.disconnect();
      } else {
        stream.complain("cannot follow KV events", dialled.error());
      }
      co_await sleep_for(redial_pause);
    }
  }

  static Task<> watch_dialled(ZmqSocket& socket, KvStream& stream, const std::string& address) {
    auto change = co_await with_deadline(now() + dial_patience, socket.next_change());
    if (!change) {
      stream.complain("cannot follow KV events", {"nothing publishes at " + address});
      change = co_await socket.next_change();
    }
    if (!change->connected) co_return;
    stream.connect();
    co_await socket.next_change();
  }

  Task<> read_dialled(ZmqSocket& socket, KvStream& stream) {
    while (true) {
      const ZmqSocket::Message message = co_await socket.receive();
      const std::string& payload = message.frames.back();
      if (const auto sequence = sequence_of(message)) {
        stream.deliver(*sequence, decode_kv_batch(payload), payload.size());
      } else {
        ++counts_.malformed;
      }
    }
  }

  // Every way in which a topic may name it.
  void add_names(Follower& follower) {
    const routing::Endpoint& endpoint = follower.stream.endpoint();
    by_name_[endpoint.address()].push_back(&follower);
    by_name_[endpoint.origin().address.host].push_back(&follower);
    if (const auto parts = cut(endpoint.name(), "/")) {
      by_name_[endpoint.name()].push_back(&follower);
      // Or a pod could silence another by taking its address as a name.
      if (!net::SocketAddress::from_numeric({std::string(parts->second)}))
        by_name_[std::string(parts->second)].push_back(&follower);
    }
  }

  // Null unless exactly one fits. The ranks of one pod may share a topic, and a lone endpoint may
  // have any rank in its deployment, so it keeps to the first that it hears.
  Follower* sender_of(std::string_view topic, std::uint32_t rank) const {
    const auto named = by_name_.find(pod_in(topic));
    if (named == by_name_.end()) return nullptr;
    const std::vector<Follower*>& all = named->second;
    if (all.size() == 1) {
      Follower* only = all.front();
      return !only->stream.connected() || only->sending_rank == rank ? only : nullptr;
    }
    if (std::ranges::count(all, rank, &Follower::offset) != 1) return nullptr;
    return *std::ranges::find(all, rank, &Follower::offset);
  }

  // A name can become ambiguous, and its first owner's index must not then pass for complete.
  void lose_sender(const ZmqSocket::Message& message, std::uint32_t rank) {
    const auto named = by_name_.find(pod_in(message.frames.front()));
    if (named == by_name_.end()) return;
    for (Follower* follower : named->second) {
      if (follower->stream.connected() && follower->connection == message.connection &&
          follower->sending_rank == rank) {
        follower->stream.disconnect();
      }
    }
  }

  void hand_over(const ZmqSocket::Message& message) {
    const auto sequence = sequence_of(message);
    if (!sequence) {
      ++counts_.malformed;
      return;
    }
    const std::string& payload = message.frames.back();
    Result<KvBatch> batch = decode_kv_batch(payload);
    if (!batch) {  // Without its rank it is nobody's. Its sender's next one shows the gap.
      ++counts_.malformed;
      return;
    }
    Follower* sender = sender_of(message.frames.front(), batch->rank);
    if (sender == nullptr) {
      ++counts_.unknown_endpoint;
      lose_sender(message, batch->rank);
      return;
    }
    sender->connection = message.connection;
    sender->sending_rank = batch->rank;
    sender->stream.deliver(*sequence, std::move(batch), payload.size());
  }

  Task<> read_bound() {
    while (true) hand_over(co_await bound_->receive());
  }

  Task<> watch_bound() {
    while (true) {
      const ZmqSocket::Change change = co_await bound_->next_change();
      if (change.connected) continue;
      // Its last messages must not be taken for the first of a new connection.
      for (int left = subscriber_queue; left > 0; --left) {
        const auto message = bound_->try_receive();
        if (!message) break;
        hand_over(*message);
      }
      for (auto& [publisher, follower] : followers_) {
        if (follower.connection == change.connection) follower.stream.disconnect();
      }
    }
  }

  KvOptions options_;
  routing::Balancer* balancer_;
  KvCounts counts_;
  std::map<Publisher, Follower> followers_;
  StringMap<std::vector<Follower*>> by_name_;
  std::unique_ptr<ZmqSocket> bound_;
  TaskGroup tasks_;
};

KvEvents::KvEvents(KvOptions options, routing::Balancer& balancer, Metrics& metrics)
    : followers_(std::make_shared<Followers>(std::move(options), balancer)) {
  metrics.add_reader([weak = std::weak_ptr(followers_)](Metrics::Families& families) {
    if (const auto followers = weak.lock()) followers->report(families);
  });
}

KvEvents::~KvEvents() = default;

Result<> KvEvents::start() { return followers_->start(); }

void KvEvents::set_table(const routing::RouteTable& table) { followers_->set_table(table); }

}  // namespace drover::discovery
