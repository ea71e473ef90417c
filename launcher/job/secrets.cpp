#include "job/secrets.hpp"

#include <algorithm>
#include <cctype>
#include <utility>

#include "os/environment.hpp"

namespace rankrun::launcher {
namespace {

constexpr const char* kBlanks = " \t\n";
constexpr auto kNowhere = std::string::npos;

bool is_in_name(unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-' || letter == '.';
}

// Normalizes a name: "--hf-token", "HF_TOKEN" and "hfToken" all become "_hf_token".
std::string plain_name(std::string_view name) {
    std::string plain = "_";
    unsigned char last = 0;
    for (const unsigned char letter : name) {
        const bool begins_part =
            std::isalnum(letter) == 0 || (std::isupper(letter) != 0 && std::islower(last) != 0);
        if (begins_part && !plain.ends_with('_')) plain += '_';
        if (std::isalnum(letter) != 0) plain += static_cast<char>(std::tolower(letter));
        last = letter;
    }
    return plain.substr(0, plain.find_last_not_of("_0123456789") + 1);
}

// Returns whether a name suggests a secret. Only its last part counts, so --tokenizer, --max-tokens and
// --key-file are not secrets.
bool names_secret(std::string_view name) {
    const std::string plain = plain_name(name);
    if (os::matches(plain,
                    {"_no_*",        "_max_*",         "_num_*",          "*_per_token",  "*_pad_token",
                     "*_bos_token",  "*_eos_token",    "*_unk_token",     "*_sep_token",  "*_cls_token",
                     "*_mask_token", "*_stop_token",   "*_prompt_key",    "*_sort_key",   "*_text_key",
                     "*_label_key",  "*_input_key",    "*_output_key",    "*_json_key",   "*_cache_key",
                     "*_metric_key", "*_forward_pass", "*_backward_pass", "*_single_pass"}))
        return false;
    return os::matches(
        plain, {"*token", "*secret", "*password", "*passwd", "*passphrase", "*_pass", "_sshpass", "_pwd",
                "_sig", "*_signature", "*_secret_key_base", "*_key", "*apikey", "*accesskey", "*secretkey",
                "*_auth", "*_authorization", "*_credential", "*_credentials"});
}

bool has_secret_prefix(std::string_view text) {
    constexpr std::size_t kShortest = 30;
    const auto is_capital = [](unsigned char each) { return std::isupper(each) != 0; };
    return text.size() >= kShortest && std::ranges::all_of(text, is_in_name) && text.find('.') == kNowhere &&
           std::ranges::any_of(text, is_capital) &&
           (os::matches(text, {"sk-*", "ghp_*", "github_pat_*"}) ||
            (text.starts_with("hf_") && text.find('_', 3) == kNowhere));
}

// Masks the password in "scheme://user:password@host", or a long token in place of the user name. A password
// may contain slashes, unless the text before the first slash could be a port number.
void mask_urls(std::string& text) {
    constexpr std::size_t kShortestToken = 20;
    for (std::size_t mark = text.find("://"); mark != kNowhere; mark = text.find("://", mark + 1)) {
        const std::size_t start = mark + 3, slash = text.find('/', start), colon = text.find(':', start);
        const bool has_password =
            colon < slash && text[start] != '[' && text.find_first_not_of("0123456789", colon + 1) != slash;
        const std::size_t at = text.rfind('@', has_password ? text.find('/', text.find('@', start)) : slash);
        if (at == kNowhere || at < start) continue;
        const std::size_t from = colon < at ? colon + 1 : start;
        if (colon < at || at - start >= kShortestToken) text.replace(from, at - from, kMasked);
    }
}

// Masks the value in JSON's "name": "value", if the name suggests a secret.
void mask_json(std::string& text) {
    for (std::size_t end = text.find("\":"); end != kNowhere; end = text.find("\":", end + 1)) {
        const std::size_t name = end == 0 ? kNowhere : text.rfind('"', end - 1);
        const std::size_t value = text.find_first_not_of(kBlanks, end + 2);
        if (name == kNowhere || value == kNowhere || text[value] != '"') continue;
        if (names_secret(text.substr(name, end - name)))
            text.replace(value + 1, text.find('"', value + 1) - value - 1, kMasked);
    }
}

// Returns where the value after `equals` ends, which is at the separator before the next setting in a list
// such as "a=1,b=2" or a URL's query.
std::size_t end_of_value(const std::string& text, std::size_t equals) {
    for (std::size_t at = text.find_first_of(",;&", equals); at != kNowhere;
         at = text.find_first_of(",;&", at + 1)) {
        const auto after_name =
            std::find_if_not(text.begin() + static_cast<long>(at) + 1, text.end(), is_in_name);
        if (after_name != text.end() && *after_name == '=') return at;
    }
    return text.size();
}

class Masker {
public:
    std::string mask_word(const std::string& word) {
        const bool is_one_value = !word.starts_with('-') && awaits_ == Awaits::value;
        const bool is_option = word.starts_with('-') && word.find('=') < word.find_first_of(kBlanks);
        if (is_one_value || (is_option && names_secret(word.substr(0, word.find('=')))))
            return mask_piece(word);
        std::string result;
        for (std::size_t start = 0; start < word.size();) {
            const std::size_t first = std::min(word.find_first_not_of(kBlanks, start), word.size());
            const std::size_t end = end_of_piece(word, first);
            result += word.substr(start, first - start);
            if (end > first) result += mask_piece(word.substr(first, end - first));
            start = end;
        }
        return result;
    }

private:
    enum class Awaits { nothing, value, scheme_or_value };

    // Returns the end of the piece that starts at `first`. A quoted secret is one piece, including its
    // blanks. Other quoted text is split at blanks, so that secrets inside it are found.
    std::size_t end_of_piece(const std::string& word, std::size_t first) const {
        const std::size_t end = std::min(word.find_first_of(kBlanks, first), word.size());
        const std::size_t quote = word.find_first_of("'\"", first);
        if (quote >= end) return end;
        const bool is_secret =
            quote == first ? awaits_ == Awaits::value
                           : word[quote - 1] == '=' && names_secret(word.substr(first, quote - 1 - first));
        return is_secret ? std::max(end, std::min(word.find(word[quote], quote + 1), word.size() - 1) + 1)
                         : end;
    }

    std::string mask_piece(std::string piece) {
        if (piece == "\\") return piece;  // a line continuation
        const Awaits awaited = std::exchange(awaits_, Awaits::nothing);
        if (awaited == Awaits::scheme_or_value && os::matches(piece, {"Bearer", "Basic", "Token"})) {
            awaits_ = Awaits::scheme_or_value;
            return piece;
        }
        if ((awaited != Awaits::nothing && !piece.starts_with('-')) || has_secret_prefix(piece))
            return std::string(kMasked);
        const bool is_sshpass_flag =
            std::exchange(after_sshpass_, piece.ends_with("sshpass")) && piece.starts_with("-p");
        if (is_sshpass_flag && piece.size() > 2) return "-p" + std::string(kMasked);
        if (is_sshpass_flag || (piece.starts_with('-') && piece.find('=') == kNowhere && names_secret(piece)))
            awaits_ = Awaits::value;
        if (piece.ends_with(':') && !piece.ends_with("\":") &&
            names_secret(piece.substr(0, piece.size() - 1)))
            awaits_ = Awaits::scheme_or_value;
        mask_urls(piece);
        mask_settings(piece);
        return piece;
    }

    // Masks the secret values in settings of the form NAME=VALUE.
    static void mask_settings(std::string& piece) {
        for (std::size_t equals = piece.find('='); equals != kNowhere; equals = piece.find('=', equals + 1)) {
            std::size_t start = equals;
            while (start > 0 && is_in_name(piece[start - 1])) --start;
            const std::size_t length = (start == 0 ? piece.size() : end_of_value(piece, equals)) - equals - 1;
            const std::string_view text = piece;
            if (length > 0 && (names_secret(text.substr(start, equals - start)) ||
                               has_secret_prefix(text.substr(equals + 1, length))))
                piece.replace(equals + 1, length, kMasked);
        }
    }

    Awaits awaits_ = Awaits::nothing;
    bool after_sshpass_ = false;
};

}  // namespace

std::vector<std::string> masked(std::vector<std::string> words) {
    Masker masker;
    for (std::string& word : words) {
        mask_json(word);
        word = masker.mask_word(word);
    }
    return words;
}

}  // namespace rankrun::launcher
