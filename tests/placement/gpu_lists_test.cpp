// CUDA_VISIBLE_DEVICES and -g, in every form.

#include "machines.hpp"

TEST_CASE("an id set reads and writes the kernel's lists") {
    for (const char* list : {"", "0", "0-3,8", "63-64,1023-1025,4000"})
        CHECK(IdSet::parse(list).text() == list);
    for (const char* list : {"-1", "3-1", "1,", "1 2", "a", "0-99999999999"}) {
        CHECK_THROWS_AS(IdSet::parse(list), PlacementError);
    }
    CHECK((IdSet{1, 200} & IdSet{1, 300}) == IdSet{1});
}

TEST_CASE("an inherited list keeps its order, and the cores follow") {
    const Plan result = plan(make_machine({{0, 0, 0, 0, 1, 1}}), {.visible_devices = "5,1"});
    CHECK(devices(result) == Texts{"5", "1"});
    CHECK(cpu_lists(result) == Texts{"4-7,12-15", "0-3,8-11"});
    CHECK(values_of(result, "CUDA_DEVICE_ORDER") == Texts(2, "PCI_BUS_ID"));
    CHECK(result.warnings.empty());
}

TEST_CASE("UUIDs and their prefixes come out as whole UUIDs") {
    const Machine machine = make_machine();
    const Plan result = plan(machine, {.visible_devices = uuid_of(3) + ",GPU-1000"});
    CHECK(devices(result) == Texts{uuid_of(3), uuid_of(0)});
    CHECK(result.ranks[0].numa == IdSet{1});
    CHECK(value_of(result.ranks[0], "CUDA_DEVICE_ORDER") == "unset");
    CHECK(devices(plan(machine, {.visible_devices = "GPU-1002", .gpu_list = "2"})) == Texts{uuid_of(2)});
    CHECK(devices(plan(machine, {.visible_devices = "1,2", .gpu_list = "GPU-1002"})) == Texts{uuid_of(2)});
}

TEST_CASE("the customary ways to hide every GPU give one quiet rank") {
    const std::string list = GENERATE("", "-1", "NoDevFiles", " ");
    const Plan result = plan(make_machine(), {.visible_devices = list});
    CHECK(devices(result) == Texts{"unset"});
    CHECK(result.warnings.empty());
}

TEST_CASE("a doubtful inherited list is read as CUDA reads it, with one warning") {
    const auto check = [](const char* list, const Texts& expected, const char* says) {
        const Plan result = plan(make_machine(), {.visible_devices = list});
        CHECK(devices(result) == expected);
        CHECK_THAT(only_warning(result), ContainsSubstring(says));
    };
    check("0,2,-1,1", {"0", "2"}, "'-1' is no index");
    check("1,,2", {"1"}, "'' is no index");
    check("1,9,2", {"1"}, "'9' names no GPU");
    check("2,GPU-100,1", {"2"}, "more than one GPU");
    check("all", {"unset"}, "'all' is no index");
    check("1-3", {"1"}, "CUDA reads '1-3' as 1");
    check("2 3", {"2"}, "with commas");
    check("1,1,2", {"1", "2"}, "repeats 1");
}

TEST_CASE("-g takes ranges, blanks and repeats") {
    const Machine machine = make_machine();
    CHECK(devices(plan(machine, {.gpu_list = "0-3"})) == Texts{"0", "1", "2", "3"});
    CHECK(devices(plan(machine, {.gpu_list = "3, 1"})) == Texts{"3", "1"});
    const Plan repeated = plan(machine, {.gpu_list = "0,0,1,1"});
    CHECK(devices(repeated) == Texts{"0", "0", "1", "1"});
    CHECK(cpu_lists(repeated) == Texts{"0,8", "1,9", "2,10", "3,11"});
    CHECK(repeated.warnings.empty());
}

TEST_CASE("a malformed -g is refused without a machine") {
    const std::string list =
        GENERATE("", "x", "0,", "3-1", "-1", "1-", "0-99999999999", "1.5", "GPU-", "0 1");
    CHECK_THROWS_WITH(check_gpu_list(list), ContainsSubstring("such as 0,2-3"));
}

TEST_CASE("a GPU that is absent or not allowed is an error that lists the others") {
    const Machine machine = make_machine();
    CHECK_THROWS_WITH(plan(machine, {.gpu_list = "4"}), "GPU 4 is not on this machine; choose from 0,1,2,3");
    CHECK_THROWS_WITH(plan(machine, {.visible_devices = "0,1", .gpu_list = "3"}),
                      "GPU 3 is not in CUDA_VISIBLE_DEVICES=0,1; choose from those, or unset the variable");
    CHECK_THROWS_WITH(plan(machine, {.visible_devices = "", .gpu_list = "0"}),
                      ContainsSubstring("allows no GPU"));
    CHECK_THROWS_WITH(plan(machine, {.gpu_list = "GPU-100"}), ContainsSubstring("more of the UUID"));
    CHECK_THROWS_WITH(plan(make_machine({{}}), {.gpu_list = "0"}), ContainsSubstring("no usable NVIDIA GPU"));
}

TEST_CASE("with no driver, lists are dealt out as they are") {
    Machine machine = make_machine({{}});
    machine.gpus_known = false;
    const Plan inherited = plan(machine, {.visible_devices = "5,GPU-ab"});
    CHECK(devices(inherited) == Texts{"5", "GPU-ab"});
    CHECK(value_of(inherited.ranks[0], "CUDA_DEVICE_ORDER") == "unset");
    CHECK(inherited.warnings.empty());
    CHECK(values_of(plan(machine, {.gpu_list = "6-7"}), "CUDA_DEVICE_ORDER") == Texts(2, "PCI_BUS_ID"));
    CHECK(devices(plan(machine, {.visible_devices = "5,1", .gpu_list = "1"})) == Texts{"1"});
    CHECK_THROWS_AS(plan(machine, {.visible_devices = "5,1", .gpu_list = "0"}), PlacementError);
    CHECK(candidate_gpus(machine, {.visible_devices = "5,1"}).empty());
}

TEST_CASE("on unlike GPUs, inherited indices are not taken for nvidia-smi's") {
    Machine machine = make_machine();
    machine.gpus[0].model = "B";
    const Plan unclear = plan(machine, {.visible_devices = "0,2"});
    CHECK(devices(unclear) == Texts{"0", "2"});
    CHECK(value_of(unclear.ranks[0], "CUDA_DEVICE_ORDER") == "unset");
    CHECK_FALSE(unclear.ranks[0].gpus[0].index);
    CHECK_THAT(only_warning(unclear), ContainsSubstring("set CUDA_DEVICE_ORDER=PCI_BUS_ID"));
    CHECK_THROWS_WITH(plan(machine, {.visible_devices = "0,2", .gpu_list = "2"}),
                      ContainsSubstring("unlike"));

    for (const Request& clear :
         {Request{.gpu_list = "2"}, Request{.visible_devices = "0,1,2,3", .gpu_list = "2"},
          Request{.visible_devices = "2", .device_order = "PCI_BUS_ID"}}) {
        const Plan result = plan(machine, clear);
        CHECK(result.ranks[0].gpus[0].pci == machine.gpus[2].pci);
        CHECK(value_of(result.ranks[0], "CUDA_DEVICE_ORDER") == "PCI_BUS_ID");
        CHECK(result.warnings.empty());
    }
}

TEST_CASE("each MIG instance counts as a GPU, at its parent's place") {
    Machine machine = make_machine({{0, 1}});
    machine.gpus[1].mig_enabled = true;
    machine.gpus[1].mig = {"MIG-aa", "MIG-bb"};
    CHECK(devices(plan(machine, {})) == Texts{uuid_of(0), "MIG-aa", "MIG-bb"});
    CHECK(devices(plan(machine, {.gpu_list = "1"})) == Texts{"MIG-aa", "MIG-bb"});
    CHECK(devices(plan(machine, {.visible_devices = "MIG-bb", .gpu_list = "1"})) == Texts{"MIG-bb"});
    CHECK_THROWS_AS(plan(machine, {.visible_devices = "MIG-bb", .gpu_list = "MIG-aa"}), PlacementError);

    const std::string old_form = "MIG-" + uuid_of(1) + "/1/0";
    const Plan result = plan(machine, {.visible_devices = old_form});
    CHECK(devices(result) == Texts{old_form});
    CHECK(result.ranks[0].numa == IdSet{1});
    CHECK_THAT(only_warning(plan(machine, {.visibility = Visibility::all})),
               ContainsSubstring("one MIG instance"));

    machine.gpus[1].mig.clear();
    CHECK_THROWS_WITH(plan(machine, {.gpu_list = "1"}), ContainsSubstring("has no instances"));
}

TEST_CASE("launchers can tell whether they inherited the same") {
    const Machine machine = make_machine();
    const std::string id = gpu_set_id(machine, {.visible_devices = "1"});
    CHECK(id == gpu_set_id(machine, {.visible_devices = "GPU-1001"}));
    CHECK(id != gpu_set_id(machine, {.visible_devices = "2"}));
    Machine other_cgroup = machine;
    other_cgroup.gpus[1].uuid = uuid_of(9);
    confine(other_cgroup, {0, 1});
    CHECK(id != gpu_set_id(other_cgroup, {.visible_devices = "1"}));
    CHECK(core_set_id(machine) != core_set_id(other_cgroup));
}
