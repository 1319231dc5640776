#include "evaluation/gate/surroundings.h"

#include <gtest/gtest.h>

namespace drover::gate {
namespace {

class GateSurroundings : public testing::Test {
 protected:
  static kube::ObjectMeta named(std::string name) { return {.name = std::move(name), .ns = "ns"}; }

  std::string obstacle() const { return all.obstacle_to(gate).value_or(Obstacle()).reason; }

  void put_rewrite(std::string pool, api::RewriteRule rule) {
    rewrites.put({named("theirs"), {{.name = std::move(pool)}, {std::move(rule)}}});
  }

  kube::Store<api::QualityGate> gates;
  kube::Store<api::InferencePool> pools;
  kube::Store<api::InferenceService> services;
  kube::Store<api::ModelAdapter> adapters;
  kube::Store<api::InferenceModelRewrite> rewrites;
  kube::Store<api::ExperimentalRewrite> experimental;
  Surroundings all{gates, pools, services, adapters, rewrites, experimental};
  api::QualityGate gate{.metadata = {.name = "g", .ns = "ns", .uid = "u"},
                        .spec = {.model = "chat", .candidate = "v2"}};
};

TEST_F(GateSurroundings, FindsThePoolOrAsksForIt) {
  pools.put({named("a")});
  EXPECT_EQ(all.pool_for(gate), "a");
  pools.put({named("b")});
  EXPECT_EQ(obstacle(), "PoolNotFound");
  pools.put({named("v2")});
  EXPECT_EQ(all.pool_for(gate), "v2") << "the model's own is gone";
  services.put({named("b"), {.model_claims = {.models = {{.name = "base", .role = "main"}}}}});
  adapters.put({named("chat"), {.base_model = "base"}});
  EXPECT_EQ(all.pool_for(gate), "b");
  gate.spec.pool = "typo";
  EXPECT_EQ(obstacle(), "PoolNotFound");
}

TEST_F(GateSurroundings, RefusesToScoreAModelThatARewriteReplaces) {
  pools.put({named("chat")});
  const api::RewriteMatch candidate{{.value = "v2"}};
  put_rewrite("any", {{candidate}, {{"chat"}}});
  EXPECT_EQ(obstacle(), "Rewritten");
  put_rewrite("chat", {{}, {{"chat"}}});
  EXPECT_EQ(obstacle(), "Rewritten");
  put_rewrite("another", {{}, {{"chat"}}});
  EXPECT_EQ(obstacle(), "");
  put_rewrite("chat", {{{{.value = "alias"}}}, {{"v2"}}});
  EXPECT_EQ(obstacle(), "");
}

TEST_F(GateSurroundings, LeavesAloneWhatIsAnothers) {
  pools.put({named("chat")});
  rewrites.put({named("g")});
  EXPECT_EQ(obstacle(), "NameInUse");
  EXPECT_EQ(all.rewrite_of(gate), nullptr);
  gates.put({named("earlier"), gate.spec});
  EXPECT_EQ(obstacle(), "Conflict");
}

}  // namespace
}  // namespace drover::gate
