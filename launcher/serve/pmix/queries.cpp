// The upcall for PMIx_Query_info(). It answers queries about the jobs, about process sets, and about the
// attributes that a spawn request may use.
#include "os/text.hpp"
#include "serve/pmix/upcalls.hpp"

namespace rankrun::launcher::upcalls {
namespace {

void add_answer(PmixInfo& answers, const PmixServer& server, const std::string& key) {
    if (key == PMIX_QUERY_NAMESPACES) {
        std::vector<std::string> names;
        for (const auto& [number, job] : server.jobs())
            names.push_back(pmix_namespace_of(job.launch, number));
        answers.add_text(key.c_str(), os::join(names, ","));
    } else if (key == PMIX_QUERY_NAMESPACE_INFO) {
        PmixInfo all;
        for (const auto& [number, job] : server.jobs()) {
            PmixInfo one;
            one.add_text(PMIX_NSPACE, pmix_namespace_of(job.launch, number));
            one.add_text(PMIX_CMD_LINE, os::join(job.apps.front().command, " "));
            all.add_list(key.c_str(), std::move(one));
        }
        answers.add_list(key.c_str(), std::move(all));
    } else if (key == PMIX_QUERY_NUM_PSETS) {
        answers.add_size(key.c_str(), 0);
    } else if (key == PMIX_QUERY_PSET_NAMES) {
        answers.add_text(key.c_str(), "");
    } else if (key == PMIX_QUERY_SPAWN_SUPPORT) {
        answers.add_text(key.c_str(), os::join({PMIX_HOST, PMIX_WDIR, PMIX_SET_ENVAR, PMIX_ADD_ENVAR}, ","));
    }
}

pmix_status_t on_query(pmix_proc_t* /*asker*/, pmix_query_t* queries, std::size_t count,
                       pmix_info_cbfunc_t callback, void* context) {
    std::vector<std::string> keys;
    for (const pmix_query_t& query : std::span(queries, count)) {
        for (std::string& key : arguments_of(query.keys)) keys.push_back(std::move(key));
    }
    return post([keys, callback, context](PmixServer& server) {
        PmixInfo answers;
        for (const std::string& key : keys) add_answer(answers, server, key);
        const pmix_status_t status = answers.size() == keys.size() ? PMIX_SUCCESS
                                     : answers.size() > 0          ? PMIX_QUERY_PARTIAL_SUCCESS
                                                                   : PMIX_ERR_NOT_FOUND;
        answer_with(std::move(answers), status, callback, context);
    });
}

}  // namespace

void add_queries(pmix_server_module_t& table) {
    table.query = &on_query;
}

}  // namespace rankrun::launcher::upcalls
