// Parses the arguments given with --srun-arg as srun would, so that rankrun can omit those of its own srun
// options that would conflict with them.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

namespace rankrun::launcher {

class SrunArguments {
public:
    /// Long option names, without their dashes. Short and abbreviated spellings match too.
    using Names = std::initializer_list<std::string_view>;

    /// Throws Error on an argument that srun would treat as the program to run.
    explicit SrunArguments(const std::vector<std::string>& argv);

    bool has(Names names) const { return value(names).has_value(); }
    /// Returns the last value given to any of these options; "" for a flag.
    std::optional<std::string> value(Names names) const;
    std::vector<std::string> argv_without(Names names) const;

private:
    struct Option {
        std::string name;
        std::optional<std::string> value;
        std::vector<std::string> argv;
    };
    void add_long(const std::string& word);
    void add_short(const std::string& word);

    std::vector<Option> options_;
};

}  // namespace rankrun::launcher
