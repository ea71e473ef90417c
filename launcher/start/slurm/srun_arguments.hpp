// The words given with --srun-arg, read as srun would, so that rankrun's own flags can make way for them.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

namespace rankrun::launcher {

class SrunArguments {
public:
    /// Long names, without their dashes. Short and abbreviated spellings are found too.
    using Names = std::initializer_list<std::string_view>;

    /// Throws Error on a word that srun would take for a program.
    explicit SrunArguments(const std::vector<std::string>& argv);

    bool has(Names names) const { return value(names).has_value(); }
    /// The last value given to any of these; "" for a flag.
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
