#include "cli/python_search.hpp"

#include <algorithm>
#include <deque>

#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

using std::filesystem::path;
using Words = std::vector<std::string>;

std::string package_of(const std::string& module) {
    return module.substr(0, module.find('.'));
}

bool is_built_on_pytorch(const std::string& module) {
    // clang-format off
    return os::matches(package_of(module), {
        "torch*", "*torch", "pytorch*", "lightning*", "accelerate", "transformers", "diffusers", "deepspeed",
        "megatron", "nemo", "composer", "detectron2", "fairseq", "fastai", "mmengine", "monai", "peft",
        "sentence_transformers", "sglang", "timm", "trl", "ultralytics", "vllm", "whisper"});
    // clang-format on
}

// Returns the code with one statement on each line, and without comments, docstrings and punctuation.
std::string bare_code(std::string_view text) {
    if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
    std::string code;
    for (std::size_t at = 0; at < text.size(); ++at) {
        const std::string_view three = text.substr(at, 3);
        if (three == R"(""")" || three == "'''") {
            at = std::min(text.find(three, at + 3), text.size()) + 2;
        } else if (text[at] == '#') {
            at = std::min(text.find('\n', at), text.size()) - 1;
        } else if (text[at] == ';' || text[at] == ':') {
            code += '\n';
        } else {
            code += std::string_view("\t\r(),\\").find(text[at]) == std::string_view::npos ? text[at] : ' ';
        }
    }
    return code;
}

// Returns the modules that the code imports. "from a import b" gives a and a.b, since b may be a module.
Words imports_in(std::string_view text) {
    Words modules;
    for (const std::string& line : os::split(bare_code(text), '\n')) {
        const Words words = os::split(line, ' ');
        if (words.size() > 1 && words[0] == "import")
            modules.insert(modules.end(), words.begin() + 1, words.end());
        if (words.size() < 3 || words[0] != "from" || words[2] != "import") continue;
        modules.push_back(words[1]);
        for (auto name = words.begin() + 3; name != words.end(); ++name)
            modules.push_back(words[1] + (words[1].ends_with('.') ? "" : ".") + *name);
    }
    return modules;
}

// Follows imports through the user's own files. Installed packages are judged by their names.
class Search {
public:
    explicit Search(const CommandText& text) {
        for (const CommandText::Command& command : text.commands) {
            for (const path& file : command.python_files) waiting_.push_back(source_in(command, file));
            const Source typed = source_in(command, command.folder / "command");
            // A here-document's lines look like commands.
            if (os::matches(command.words[0], {"import", "from"}))
                take_imports(os::join(command.words, " "), "the command", typed);
            take_python_command(command, typed);
        }
        for (; !waiting_.empty(); waiting_.pop_front()) {
            const Source& source = waiting_.front();
            take_imports(reader_.read(source.file), source.file.lexically_normal(), source);
        }
    }

    PythonUse use;

private:
    struct Source {
        path file;
        std::vector<path> roots;  // the folders that may hold the program's own modules
    };

    // A project's "src" is usually on the path too, through sys.path or an editable installation.
    static Source source_in(const CommandText::Command& command, const path& file) {
        Source source{file, {file.parent_path(), file.parent_path() / "src", command.folder / "src"}};
        for (const std::string& each : os::split(command.python_path, ':')) {
            if (each.find("-packages") == std::string::npos) source.roots.push_back(command.folder / each);
        }
        return source;
    }

    // Queues the user's files for a module. Returns whether there are any.
    bool follow(const std::string& module, const Source& importer) {
        const std::size_t dots = std::min(module.find_first_not_of('.'), module.size()),
                          before = waiting_.size();
        path package = importer.file.parent_path();
        for (std::size_t up = 1; up < dots; ++up) package /= "..";
        std::string name = module.substr(dots);
        std::ranges::replace(name, '.', '/');
        for (const path& root : dots > 0 ? std::vector{package} : importer.roots) {
            const path stem = root / ("./" + name);
            if (!tried_.insert(stem).second) continue;
            for (const char* const ending : {".py", "/__init__.py", "/__main__.py"}) {
                std::error_code ignored;
                const path file = stem.string() + ending;
                if (std::filesystem::exists(file, ignored)) waiting_.push_back({file, importer.roots});
            }
        }
        if (waiting_.size() > before) own_modules_.insert(package_of(module));
        return own_modules_.contains(package_of(module));
    }

    // Returns whether the module is one of the user's own.
    bool take_module(const std::string& module, const std::string& user, const Source& importer) {
        constexpr std::size_t kMaxLookups = 4096;
        const std::string package = package_of(module);
        // A copy of PyTorch on PYTHONPATH is still PyTorch.
        if (package != "torch" && tried_.size() < kMaxLookups && follow(module, importer)) return true;
        if (use.pytorch.empty() && is_built_on_pytorch(module)) use.pytorch = user + ' ' + package;
        use.has_other_framework |=
            os::matches(package, {"rapidsmpf", "cudf*", "dask*", "cupy*", "jax", "rankrun"});
        use.has_mpi4py |= package == "mpi4py";
        return false;
    }

    void take_imports(std::string_view code, const std::string& where, const Source& importer) {
        for (const std::string& module : imports_in(code)) take_module(module, where + " imports", importer);
    }

    // Looks at what a command such as "python -u train.py" or "python -m package.train" runs.
    void take_python_command(const CommandText::Command& command, const Source& typed) {
        const Words& words = command.words;
        const auto python = std::find_if(words.begin(), words.end(), [](const std::string& word) {
            return os::matches(base_name(word), {"python", "python3*", "uv", "$PYTHON*"});
        });
        for (auto word = python; word != words.end(); ++word) {
            if (word == python) continue;
            if (word[-1] == "-c") return take_imports(*word, "the command", typed);
            if (word[-1] == "-m") {
                // These are tools, or run the program that follows them, which is judged by itself.
                const bool is_tool =
                    os::matches(package_of(*word), {"mpi4py", "cProfile", "pdb", "coverage", "pip", "venv",
                                                    "conda", "json", "http", "site"});
                if (!take_module(*word, "the command runs", typed) && !is_tool) use.unreadable = *word;
            } else if (word->ends_with(".py") || (word == python + 1 && word->starts_with('$'))) {
                if (command.python_files.empty()) use.unreadable = *word;
                return;
            }
        }
    }

    SourceReader reader_;
    std::deque<Source> waiting_;
    std::set<path> tried_;
    std::set<std::string> own_modules_;
};

}  // namespace

PythonUse search_python(const CommandText& text) {
    return Search(text).use;
}

}  // namespace rankrun::launcher
