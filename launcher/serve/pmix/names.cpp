// The upcalls for publish, lookup and unpublish. MPI's accept, connect and join are built on these too.
#include <fmt/core.h>
#include <algorithm>

#include "serve/pmix/upcalls.hpp"

namespace rankrun::launcher::upcalls {
namespace {

std::string scope_of(long long range, ProcId asker, int launcher) {
    switch (range) {
        case PMIX_RANGE_PROC_LOCAL: return fmt::format("pmix rank {} {}", asker.job, asker.rank);
        case PMIX_RANGE_NAMESPACE: return fmt::format("pmix job {}", asker.job);
        case PMIX_RANGE_LOCAL: return fmt::format("pmix node {}", launcher);
        default: return "pmix";
    }
}

Publish::Lifetime lifetime_of(long long persistence) {
    switch (persistence) {
        case PMIX_PERSIST_FIRST_READ: return Publish::Lifetime::first_read;
        case PMIX_PERSIST_PROC: return Publish::Lifetime::process;
        case PMIX_PERSIST_APP: return Publish::Lifetime::job;
        default: return Publish::Lifetime::attempt;
    }
}

pmix_status_t status_of(const Answer& answer) {
    switch (answer.result) {
        case Answer::Result::done: return PMIX_SUCCESS;
        case Answer::Result::not_found: return PMIX_ERR_NOT_FOUND;
        case Answer::Result::timed_out: return PMIX_ERR_TIMEOUT;
        case Answer::Result::taken: return PMIX_ERR_DUPLICATE_KEY;
        case Answer::Result::refused: break;
    }
    return PMIX_ERR_OUT_OF_RESOURCE;
}

// Fills in the scope of `request` from the directives, and sends the request to the hub.
template <class Kind>
pmix_status_t ask(const pmix_proc_t& who, InfoView directives, Kind request,
                  std::function<void(const Answer&, const std::string& first_namespace)> then) {
    const long long range = directives.number(PMIX_RANGE).value_or(PMIX_RANGE_SESSION);
    return post([who, range, request, then](PmixServer& server) mutable {
        const auto id = id_of(server, who);
        if (!id) return then({.result = Answer::Result::refused}, "");
        const PmixJob& job = server.jobs().at(id->job);
        request.scope = scope_of(range, *id, job.node.launcher);
        server.hooks().hub.ask(
            *id, std::move(request),
            [then, first = pmix_namespace_of(job.launch, 0)](const Answer& answer) { then(answer, first); });
    });
}

pmix_status_t on_publish(const pmix_proc_t* proc, const pmix_info_t* info, std::size_t count,
                         pmix_op_cbfunc_t callback, void* context) {
    const InfoView entries(info, count);
    Publish publish{.lifetime = lifetime_of(entries.number(PMIX_PERSISTENCE).value_or(PMIX_PERSIST_SESSION))};
    for (const pmix_info_t& entry : entries) {
        if (std::string_view(entry.key).starts_with("pmix.")) continue;  // a directive, not a name to publish
        const auto packed = pack_value(entry.value);
        if (!packed) return PMIX_ERR_BAD_PARAM;
        publish.names.push_back({entry.key, *packed});
    }
    return ask(*proc, entries, std::move(publish),
               [callback, context](const Answer& answer, const std::string&) {
                   callback(status_of(answer), context);
               });
}

pmix_status_t on_lookup(const pmix_proc_t* proc, char** keys, const pmix_info_t* info, std::size_t count,
                        pmix_lookup_cbfunc_t callback, void* context) {
    const InfoView directives(info, count);
    Lookup lookup{.keys = arguments_of(keys)};
    lookup.limit = std::chrono::seconds(
        std::clamp<long long>(directives.number(PMIX_TIMEOUT).value_or(0), 0, INT32_MAX));
    // PMIX_WAIT is either a flag, or the number of keys to wait for, where 0 means all of them.
    if (const auto wait = directives.number(PMIX_WAIT)) {
        const pmix_data_type_t type = directives.find(PMIX_WAIT)->type;
        const long long all = std::ssize(lookup.keys);
        const bool flag = type == PMIX_BOOL || type == PMIX_UNDEF;
        lookup.awaited = static_cast<int>(flag ? *wait * all : *wait > 0 ? std::min(*wait, all) : all);
    }
    return ask(*proc, directives, std::move(lookup),
               [callback, context](const Answer& answer, const std::string& first) {
                   const Launch attempt{.endpoints = {.pmix_namespace = first}};
                   PmixInfo values;
                   std::vector<pmix_pdata_t> found;
                   for (const Name& name : answer.names) {
                       if (!values.add_packed(name.key.c_str(), name.value)) continue;
                       pmix_pdata_t& entry = found.emplace_back();
                       entry.proc = make_proc(pmix_namespace_of(attempt, name.owner.job), name.owner.rank);
                       name.key.copy(entry.key, PMIX_MAX_KEYLEN);
                       entry.value = values.data()[values.size() - 1].value;
                   }
                   callback(status_of(answer), found.data(), found.size(), context);
               });
}

pmix_status_t on_unpublish(const pmix_proc_t* proc, char** keys, const pmix_info_t* info, std::size_t count,
                           pmix_op_cbfunc_t callback, void* context) {
    return ask(*proc, InfoView(info, count), Unpublish{.keys = arguments_of(keys)},
               [callback, context](const Answer& answer, const std::string&) {
                   callback(status_of(answer), context);
               });
}

}  // namespace

void add_names(pmix_server_module_t& table) {
    table.publish = &on_publish;
    table.lookup = &on_lookup;
    table.unpublish = &on_unpublish;
}

}  // namespace rankrun::launcher::upcalls
