#pragma once

#include "tests/unit/routing/pool.h"

namespace drover::routing {

using Names = std::vector<std::string>;

// Requests that wait in a Balancer on simulated time. Each is named for its tenant: "a1", "a2".
class Flow : public testing::Test {
 protected:
  struct Client {
    std::string name;
    Query query;
    std::string model = "m";
    std::optional<Admission> outcome;
    TaskGroup task;
  };

  void start(const FlowOptions& options, std::uint16_t endpoints = 1) {
    router.emplace(endpoints, options);
    routes["m"] = std::make_shared<const Route>(router->route);
  }

  Client& ask(const std::string& name, Query query = {}, const std::string& model = "m") {
    Client& client = clients.emplace_back(name, query, model);
    client.query.prompt = &prompt;
    client.query.tenant = std::string_view(client.name).substr(0, 1);
    client.task.spawn(wait_for_turn(client));
    settle();
    return client;
  }

  // Ends each request as soon as it runs, and gives them in that order.
  Names serve_all() {
    Names order;
    while (true) {
      const auto running =
          std::ranges::find_if(clients, [](const Client& c) { return c.outcome && *c.outcome; });
      if (running == clients.end()) return order;
      order.push_back(running->name);
      clients.erase(running);
      settle();
    }
  }

  static std::optional<Denial> denial_of(const Client& client) {
    return client.outcome && !*client.outcome ? std::optional(client.outcome->error())
                                              : std::nullopt;
  }
  static bool runs(const Client& client) { return client.outcome && *client.outcome; }
  static void settle() { block_on(sleep_for(1us)); }

  void publish(const std::string& model, std::vector<std::shared_ptr<Endpoint>> endpoints) {
    routes[model] =
        std::make_shared<const Route>(Route{.ns = model.contains('/') ? model.substr(0, 1) : "",
                                            .full_name = model,
                                            .lane = model,
                                            .endpoints = std::move(endpoints)});
    replaced.notify_all();
    settle();
  }

  Loop loop{Loop::Time::simulated};
  Prompt prompt;
  Event replaced;
  Duration patience = 10s;
  std::optional<TestRouter> router;
  std::map<std::string, std::shared_ptr<const Route>> routes;
  std::list<Client> clients;

 private:
  Task<> wait_for_turn(Client& client) {
    const RouteSource source{replaced, [&] { return routes[client.model]; },
                             [this](const Route&) { return patience; }};
    client.outcome.emplace(
        co_await router->balancer.admit(routes[client.model], client.query, source));
  }
};

}  // namespace drover::routing
