#include "job/secrets.hpp"

#include "catch.hpp"

namespace rankrun::launcher {

TEST_CASE("secrets are masked") {
    using Line = std::vector<std::string>;
    const std::vector<std::pair<Line, Line>> cases{
        {{"--hf-token=X Y", "--api_key", "X Y", "data"}, {"--hf-token=***", "--api_key", "***", "data"}},
        {{"-wandbApiKey", "X", "db.password=X"}, {"-wandbApiKey", "***", "db.password=***"}},
        {{"env", "HF_TOKEN=X", "app"}, {"env", "HF_TOKEN=***", "app"}},
        {{"--db=postgres://me:p@ss@db/x?token=X&n=1"}, {"--db=postgres://me:***@db/x?token=***&n=1"}},
        {{"--ssh", "sshpass -p X ssh -p 22"}, {"--ssh", "sshpass -p *** ssh -p 22"}},
        {{"--ssh=sshpass -pX ssh"}, {"--ssh=sshpass -p*** ssh"}},
        {{"sh", "-c", "A_SECRET='x y' app --token \"x y\" -n 2"},
         {"sh", "-c", "A_SECRET=*** app --token *** -n 2"}},
        {{"-H", "Authorization: Bearer X"}, {"-H", "Authorization: Bearer ***"}},
        {{R"({"api_key": "X Y", "n": "1"})", "API_KEY_1=X"},
         {R"({"api_key": "***", "n": "1"})", "API_KEY_1=***"}},
        {{"s3://me:X/Y@host/a", "https://0123456789abcdef0123@host/r.git"},
         {"s3://me:***@host/a", "https://***@host/r.git"}},
        {{"app --token \\\n X", "model=gpt2,token=X,dtype=f16"},
         {"app --token \\\n ***", "model=gpt2,token=***,dtype=f16"}},
        {{"hf_" + std::string(34, 'A')}, {"***"}}};
    for (const auto& [given, shown] : cases) CHECK(masked(given) == shown);
}

TEST_CASE("ordinary arguments stay") {
    const std::vector<std::string> words{"--max-tokens",
                                         "512",
                                         "--tokenizer=gpt2",
                                         "--pad_token",
                                         "<pad>",
                                         "--key-file",
                                         "id.pem",
                                         "--passes",
                                         "3",
                                         "--author",
                                         "me",
                                         "--no-auth",
                                         "input",
                                         "--use-token",
                                         "--lr=1",
                                         "--sort-key",
                                         "name",
                                         "https://host:80/a@b",
                                         "ssh://git@host/x",
                                         "ssh -p 22",
                                         "",
                                         "  a  b ",
                                         "monkey=1",
                                         "data.prompt_key=text",
                                         "sk-learn-baseline-experiment-2024-run1",
                                         "hf_models_for_the_second_experiment_2"};
    CHECK(masked(words) == words);
}

}  // namespace rankrun::launcher
