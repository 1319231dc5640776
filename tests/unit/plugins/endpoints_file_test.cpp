#include "discovery/endpoints_file.h"

#include <unistd.h>

#include "base/files.h"
#include "tests/support/check.h"

namespace drover::discovery {
namespace {

namespace fs = std::filesystem;

class EndpointsFileTest : public testing::Test {
 protected:
  void SetUp() override { fs::create_directories(folder); }
  void TearDown() override { fs::remove_all(folder); }

  Result<Pool> read(std::string_view text) const {
    must(write_file(path, text));
    return read_endpoints_file(path, {.name = "pool"});
  }

  fs::path folder = fs::temp_directory_path() / fmt::format("drover-endpoints-{}", getpid());
  fs::path path = folder / "endpoints.yaml";
};

TEST_F(EndpointsFileTest, GivesMembersWithTheirFacts) {
  const Pool pool = must(read(R"(endpoints:
- {name: a, namespace: team, address: 127.0.0.1, port: "8000", labels: {llm-d.ai/role: decode}}
- {name: b, address: "::1", port: 8001, note: other keys pass})"));
  EXPECT_EQ(pool.name, "pool");
  ASSERT_EQ(pool.members.size(), 2U);
  EXPECT_EQ(pool.members[0].facts,
            (routing::EndpointFacts{.id = "team/a", .labels = {{"llm-d.ai/role", "decode"}}}));
  EXPECT_EQ(pool.members[1].facts.id, "default/b");
  EXPECT_EQ(pool.members[1].origin.address.text(), "[::1]:8001");
}

TEST_F(EndpointsFileTest, NamesWhatIsWrong) {
  const std::pair<std::string, const char*> cases[] = {
      {"", "no error"},
      {"endpoints: []", "no error"},
      {"endpoint: []", R"(unknown key "endpoint")"},
      {"endpoints: [{address: engine, port: 1}]", R"(endpoints[0].address: "engine" is not an IP)"},
      {"endpoints: [{address: 127.0.0.1}]", "endpoints[0].port: must be a port"},
      {"endpoints: [{address: 127.0.0.1, port: '65536'}]", "must be a port"},
      {"endpoints: [{name: a, address: 127.0.0.1, port: 1}, {name: a, address: 127.0.0.1, port: "
       "2}]",
       R"(another endpoint is named "default/a")"},
      {std::string((1U << 20U) + 1, '#'), "endpoints.yaml"},
  };
  for (const auto& [text, error] : cases)
    EXPECT_THAT(error_of(read(text)), testing::HasSubstr(error)) << text.substr(0, 100);
}

TEST_F(EndpointsFileTest, IsFollowedThroughTheLinksOfAConfigMap) {
  const Loop loop;
  const auto mount = [&](const char* version, int port) {
    fs::create_directory(folder / version);
    must(write_file(folder / version / "endpoints.yaml",
                    fmt::format("endpoints: [{{address: 127.0.0.1, port: {}}}]", port)));
    fs::create_symlink(version, folder / "..next");
    fs::rename(folder / "..next", folder / "..data");
  };
  mount("..1", 1);
  fs::create_symlink("..data/endpoints.yaml", path);

  int port = 0;
  TaskGroup tasks;
  tasks.spawn(follow_endpoints_file(
      path, {}, [&](const Pool& pool) { port = pool.members.at(0).origin.address.port; }));
  EXPECT_TRUE(eventually([&] { return port == 1; }));
  mount("..2", 2);
  EXPECT_TRUE(eventually([&] { return port == 2; }));
}

}  // namespace
}  // namespace drover::discovery
