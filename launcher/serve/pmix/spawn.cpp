// The upcall for PMIx_Spawn().
#include <fmt/core.h>

#include "os/environment.hpp"
#include "serve/pmix/upcalls.hpp"

namespace rankrun::launcher::upcalls {
namespace {

void apply_directives(App& app, InfoView directives, std::vector<std::string>& ignored) {
    for (const pmix_info_t& entry : directives) {
        const std::string_view key = entry.key;
        if (key == PMIX_WDIR) {
            app.folder = directives.text(key);
        } else if (key == PMIX_HOST) {
            app.hosts = spawn_hosts(directives.text(key));
        } else if (entry.value.type == PMIX_ENVAR && (key == PMIX_SET_ENVAR || key == PMIX_ADD_ENVAR)) {
            const pmix_envar_t& variable = entry.value.data.envar;
            if (variable.envar != nullptr && variable.value != nullptr)
                app.settings.push_back({variable.envar, variable.value});
        } else if (os::matches(key, {PMIX_HOSTFILE, PMIX_ADD_HOST, PMIX_ADD_HOSTFILE, PMIX_MAPBY, PMIX_RANKBY,
                                     PMIX_BINDTO, PMIX_PPR, PMIX_PRELOAD_BIN, PMIX_PRELOAD_FILES})) {
            ignored.emplace_back(key);
        }
    }
}

pmix_status_t on_spawn(const pmix_proc_t* proc, const pmix_info_t* info, std::size_t info_count,
                       const pmix_app_t* apps, std::size_t app_count, pmix_spawn_cbfunc_t callback,
                       void* context) {
    SpawnJob spawn;
    std::vector<std::string> ignored;
    for (const pmix_app_t& given : std::span(apps, app_count)) {
        App& app = spawn.apps.emplace_back(App{.command = arguments_of(given.argv), .size = given.maxprocs});
        if (given.cmd != nullptr) app.file = given.cmd;
        if (app.command.empty() && !app.file.empty()) app.command = {app.file};
        app.folder = given.cwd != nullptr ? given.cwd : ".";
        for (const std::string& entry : arguments_of(given.env)) {
            if (const std::size_t equals = entry.find('='); equals != std::string::npos && equals > 0)
                app.settings.push_back({entry.substr(0, equals), entry.substr(equals + 1)});
        }
        apply_directives(app, InfoView(info, info_count), ignored);
        apply_directives(app, InfoView(given.info, given.ninfo), ignored);
    }
    return post([who = *proc, spawn, ignored, callback, context](PmixServer& server) {
        const auto id = id_of(server, who);
        if (!id) return callback(PMIX_ERR_UNREACH, nullptr, context);
        HubCalls& hub = server.hooks().hub;
        for (const std::string& key : ignored)
            hub.send(Notice{fmt::format(
                "a spawn's {} has no effect: its ranks go to the least busy nodes and GPUs", key)});
        hub.ask(*id, spawn, [&server, callback, context](const Answer& answer) {
            const auto job = answer.done() ? server.jobs().find(answer.job) : server.jobs().end();
            if (job == server.jobs().end()) return callback(PMIX_ERR_JOB_FAILED_TO_LAUNCH, nullptr, context);
            callback(PMIX_SUCCESS, make_proc(pmix_namespace_of(job->second.launch, answer.job), 0).nspace,
                     context);
        });
    });
}

}  // namespace

void add_spawn(pmix_server_module_t& table) {
    table.spawn = &on_spawn;
}

}  // namespace rankrun::launcher::upcalls
