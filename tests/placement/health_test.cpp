// The health monitor, against the NVML stand-in and with an injected clock.

#include "stand_in.hpp"

using namespace std::chrono_literals;

namespace {

struct Watch {
    StandIn gpus{3};
    std::optional<Host> host;
    std::optional<HealthMonitor> monitor;
    HealthMonitor::Clock::time_point now = HealthMonitor::Clock::now();

    void start(const std::vector<int>& watched = {0, 1, 2}) {
        monitor.emplace(host.emplace(), watched, 10min);
    }

    /// Every change in some polls a second apart.
    Texts poll(int times = 1) {
        Texts changes;
        while (times-- > 0) {
            for (const HealthChange& change : monitor->poll(now += 1s)) {
                changes.push_back(std::to_string(change.gpu) + " " +
                                  (change.healthy ? "healed" : change.reason));
            }
        }
        return changes;
    }
};

}  // namespace

TEST_CASE_METHOD(Watch, "a standing fault is reported once, and heals after two good polls") {
    const auto [keys, reason] = GENERATE(table<std::string, std::string>({
        {"error=15", "it is lost (fallen off the bus)"},
        {"error=999", "it does not answer (NVML error 999)"},
        {"recovery=1", "it needs a reset"},
        {"recovery=2", "it needs a reboot of the node"},
        {"remap_failed=1", "its memory has bad rows that cannot be remapped"},
    }));
    start();
    CHECK(poll(2).empty());
    gpus.set(1, keys);
    CHECK(poll(3) == Texts{"1 " + reason});
    CHECK(monitor->faults().at(0).lost == keys.starts_with("error"));
    gpus.set(1, "");
    CHECK(poll().empty());
    CHECK(poll() == Texts{"1 healed"});
    CHECK(monitor->faults().empty());
}

TEST_CASE_METHOD(Watch, "a hardware Xid lasts for the quarantine, which another one restarts") {
    const std::string xid = std::to_string(GENERATE(62, 64, 74, 79, 95, 119, 120, 140));
    start();
    gpus.add_line("xid 2 " + xid);
    CHECK(poll(5) == Texts{"2 it reported Xid " + xid});
    now += 9min;
    gpus.add_line("xid 2 " + xid);
    CHECK(poll().empty());
    now += 9min;
    CHECK(poll(3).empty());
    now += 1min;
    CHECK(poll() == Texts{"2 healed"});
}

TEST_CASE_METHOD(Watch, "a reset ends the quarantine early") {
    gpus.set(1, "ecc=4");
    start();
    CHECK(monitor->faults().empty());
    gpus.add_line("xid 0 79");
    gpus.set(1, "ecc=5");
    CHECK(poll(4) == Texts{"0 it reported Xid 79", "1 it has new uncorrected ECC errors",
                           "1 it has new uncorrected ECC errors"});
    gpus.set(0, "recovery=1");
    CHECK(poll().empty());
    gpus.set(0, "");
    gpus.set(1, "ecc=0");
    CHECK(poll(2) == Texts{"0 healed", "1 healed"});
}

TEST_CASE_METHOD(Watch, "an application's Xid, an earlier one, and another job's GPU change nothing") {
    gpus.add_line("xid 0 79");
    gpus.set(1, "bare=1");
    start({0, 1});
    for (const char* xid : {"13", "31", "43", "45", "68"}) gpus.add_line(std::string("xid 0 ") + xid);
    gpus.add_line("xid 2 79");
    gpus.set(2, "error=15");
    CHECK(poll(3).empty());
    CHECK_FALSE(gpu_status(*host, 1).healthy.has_value());
    CHECK(gpu_status(*host, 0).healthy == true);
}

TEST_CASE_METHOD(Watch, "a GPU that was lost before the launch can be used, and is watched, once it heals") {
    gpus.set(0, "error=15");
    gpus.set(2, "remap_failed=1");
    start();
    const auto planned = [&] { return devices(plan(host->machine(), {.excluded = monitor->faults()})); };
    CHECK(planned() == Texts{uuid_of(1)});
    CHECK(poll(3).empty());
    gpus.set(0, "");
    CHECK(poll(2) == Texts{"0 healed"});
    CHECK(planned() == Texts{"0", "1"});
    gpus.add_line("xid 0 62");
    CHECK(poll() == Texts{"0 it reported Xid 62"});
}

TEST_CASE_METHOD(Watch, "an ECC error is fatal only if the next poll does not show it to be contained") {
    const bool by_xid = GENERATE(false, true), is_contained = GENERATE(false, true);
    start();
    if (by_xid) gpus.add_line("xid 1 48");
    gpus.set(1, "ecc=1");
    CHECK(monitor->poll(now += 1s).at(0).drains);
    if (is_contained) gpus.add_line("xid 1 94");
    const std::vector<HealthChange> changes = monitor->poll(now += 1s);
    CHECK(changes.size() == (is_contained ? 0 : 1));
    CHECK((is_contained || !changes.at(0).drains));
    CHECK(poll(3).empty());
}

TEST_CASE_METHOD(Watch, "an error in one MIG instance is only noted") {
    gpus.set(0, "mig=MIG-a,MIG-b");
    start();
    gpus.add_line("xid 0 48 2");
    gpus.set(0, "mig=MIG-a,MIG-b ecc=1");
    CHECK(poll(3).empty());
    CHECK(monitor->take_notes().at(0).text == "it reported Xid 48 in one MIG instance");
}

TEST_CASE_METHOD(Watch,
                 "a request to drain peer traffic clears by itself, unless a reset is asked for next") {
    start();
    gpus.set(1, "recovery=3");
    CHECK(monitor->poll(now += 1s).at(0).clears);
    gpus.set(1, "recovery=1");
    CHECK(!monitor->poll(now += 1s).at(0).clears);
}

TEST_CASE_METHOD(Watch, "with no driver there is nothing to poll") {
    gpus.add_line("init 9");
    start({});
    CHECK_FALSE(monitor->active());
    CHECK(poll().empty());
}

TEST_CASE_METHOD(Watch, "signs are fatal, drain the GPU, or are only noted") {
    start();
    gpus.set(0, "recovery=4 ecc=1");
    gpus.set(1, "recovery=5");
    gpus.add_line("xid 2 63");
    const std::vector<HealthChange> changes = monitor->poll(now += 1s);
    CHECK((changes.size() == 1 && changes[0].gpu == 0 && changes[0].drains));
    CHECK(monitor->take_notes().size() == 2);
    gpus.set(0, "recovery=1 ecc=1");
    CHECK(poll(3) == Texts{"0 it needs a reset"});
    CHECK(monitor->take_notes().empty());
    CHECK(monitor->faults().size() == 1);
}

TEST_CASE_METHOD(Watch, "a GPU that needs a reset is let go of, and the others are still watched") {
    const auto open_gpus =
        reinterpret_cast<unsigned long (*)()>(dlsym(dlopen(NVML_STAND_IN, RTLD_NOW), "stand_in_open_gpus"));
    start();
    CHECK(open_gpus() == 0b111);
    gpus.set(1, "recovery=1");
    poll(400);
    CHECK(open_gpus() == 0b101);
    gpus.add_line("xid 2 119");
    CHECK(poll() == Texts{"2 it reported Xid 119"});
    gpus.set(1, "");
    CHECK(poll(32) == Texts{"1 healed"});
    CHECK(open_gpus() == 0b111);
}

TEST_CASE_METHOD(Watch, "a GPU that sends events is checked only every 10 s, or when a rank has failed") {
    for (int gpu : {0, 1}) gpus.set(gpu, "quiet=1");
    start();
    gpus.set(0, "quiet=1 remap_failed=1");
    CHECK(poll(8).empty());
    CHECK(poll(3).size() == 1);
    poll();  // closing GPU 0 has the others checked once more
    gpus.set(1, "quiet=1 recovery=1");
    CHECK(monitor->poll(now, HealthMonitor::Depth::thorough).at(0).gpu == 1);
}

TEST_CASE_METHOD(Watch, "a GPU without events is checked in every poll") {
    gpus.set(0, "bare=1");
    start();
    gpus.set(0, "bare=1 error=15");
    CHECK(poll() == Texts{"0 it is lost (fallen off the bus)"});
}

TEST_CASE_METHOD(Watch, "Xid 48 ends in quarantine, although an earlier error was contained") {
    start();
    gpus.add_line("xid 1 94");
    CHECK(poll(60).empty());
    gpus.add_line("xid 1 48");
    CHECK(poll() == Texts{"1 it reported Xid 48"});
    CHECK(!monitor->poll(now += 1s).at(0).drains);
    now += 9min;
    CHECK(poll(3).empty());
    now += 1min;
    CHECK(poll() == Texts{"1 healed"});
}

TEST_CASE_METHOD(Watch, "an error that MIG has not confined is fatal") {
    gpus.set(0, "mig=MIG-a,MIG-b");
    start();
    gpus.add_line("xid 0 95 2");
    CHECK(poll() == Texts{"0 it reported Xid 95"});
}
