#include "cli/python_search.hpp"

#include <algorithm>
#include <deque>

namespace rankrun::launcher {
namespace {

using std::filesystem::path;

std::string package_of(const std::string& module) {
    return module.substr(0, module.find('.'));
}

bool is_built_on_pytorch(const std::string& module) {
    // clang-format off
    return os::matches(package_of(module), {
        "torch*", "*torch", "pytorch*", "lightning*", "accelerate", "transformers", "diffusers", "deepspeed",
        "megatron", "nemo", "composer", "fairseq", "mmengine", "monai", "peft", "sentence_transformers",
        "sglang", "timm", "trl", "ultralytics", "vllm"});
    // clang-format on
}

bool expects_its_own_gpu(const std::string& module) {
    return os::matches(package_of(module), {"rapidsmpf", "cudf*", "dask*", "cupy*", "jax", "rankrun"});
}

// Returns the modules that a statement imports. "from a import b" gives a and a.b, since b may be a module.
std::vector<std::string> imports_in(const Statement& words) {
    const auto keyword = std::find(words.begin(), words.end(), "import");
    if (keyword == words.end()) return {};
    if (keyword - words.begin() < 2 || keyword[-2] != "from") return {keyword + 1, words.end()};
    const std::string& from = keyword[-1];
    std::vector<std::string> modules{from};
    for (auto name = keyword + 1; name != words.end(); ++name)
        modules.push_back(from + (from.ends_with('.') ? "" : ".") + *name);
    return modules;
}

// Follows imports through the user's own files. Installed packages are judged by their names.
class Search {
public:
    explicit Search(const CommandText& text) : text_(text) {
        for (const path& file : text.python_files) waiting_.push_back({file, file.parent_path()});
        for (const Statement& words : text.statements) {
            take_imports(words, "the command", {text.folder / "command", text.folder});
            take_python_command(words);
        }
        while (!waiting_.empty()) {
            const Source source = waiting_.front();
            waiting_.pop_front();
            for (const Statement& words : statements_in(reader_.read(source.file)))
                take_imports(words, source.file.lexically_normal(), source);
        }
    }

    bool has_mpi4py() const { return has_mpi4py_; }

    std::string pytorch_reason() const {
        if (!found_.empty() || unreadable_.empty() || has_other_framework_) return found_;
        return unreadable_ + " is a Python program that rankrun cannot read";
    }

private:
    struct Source {
        path file, root;  // `root` is the folder that Python searches for the program's own modules
    };

    // Queues the user's files for a module. Returns whether there are any.
    bool follow(const std::string& module, const Source& importer) {
        const std::size_t dots = std::min(module.find_first_not_of('.'), module.size());
        path place = dots > 0 ? importer.file.parent_path() : importer.root;
        for (std::size_t up = 1; up < dots; ++up) place /= "..";
        std::string name = module.substr(dots);
        std::ranges::replace(name, '.', '/');
        const std::size_t before = waiting_.size();
        for (const char* const ending : {".py", "/__init__.py", "/__main__.py"}) {
            std::error_code ignored;
            const path file = place / ("./" + name + ending);
            if (std::filesystem::exists(file, ignored)) waiting_.push_back({file, importer.root});
        }
        return waiting_.size() > before;
    }

    void take_imports(const Statement& words, const std::string& where, const Source& importer) {
        for (const std::string& module : imports_in(words)) {
            if (follow(module, importer)) continue;
            if (found_.empty() && is_built_on_pytorch(module))
                found_ = where + " imports " + package_of(module);
            has_mpi4py_ |= package_of(module) == "mpi4py";
            has_other_framework_ |= expects_its_own_gpu(module);
        }
    }

    // Looks at what a command such as "python -u train.py" or "python -m package.train" runs.
    void take_python_command(const Statement& words) {
        const auto python = std::find_if(words.begin(), words.end(), [](const std::string& word) {
            return os::matches(base_name(word), {"python", "python3*", "uv", "$PYTHON*", "${PYTHON*"});
        });
        for (auto word = python; word != words.end() && *word != "-c"; ++word) {
            if (word == python) continue;
            if (word[-1] == "-m") {
                if (!follow(*word, {text_.folder / "command", text_.folder})) take_installed(*word);
            } else if (word->ends_with(".py")) {
                std::error_code ignored;
                if (!std::filesystem::exists(text_.folder / *word, ignored)) unreadable_ = *word;
                return;
            } else if (word == python + 1 && word->starts_with('$') && !os::matches(*word, {"$@", "${@}"})) {
                unreadable_ = *word;
            }
        }
    }

    void take_installed(const std::string& module) {
        if (is_built_on_pytorch(module)) found_ = "the command runs " + module;
        has_other_framework_ |= expects_its_own_gpu(module);
        has_mpi4py_ |= package_of(module) == "mpi4py";
        // These run the program that follows them, which is judged by itself.
        if (!os::matches(module, {"mpi4py*", "cProfile", "pdb", "coverage"})) unreadable_ = module;
    }

    const CommandText& text_;
    SourceReader reader_;
    std::deque<Source> waiting_;
    std::string found_, unreadable_;
    bool has_other_framework_ = false, has_mpi4py_ = false;
};

}  // namespace

PythonUse search_python(const CommandText& text) {
    const Search search(text);
    for (const char* const launcher : {"torchrun", "accelerate", "deepspeed"}) {
        if (text.mentions({launcher})) return {std::string("the command runs ") + launcher};
    }
    return {search.pytorch_reason(), search.has_mpi4py()};
}

}  // namespace rankrun::launcher
