// How a launcher's output gets through srun unharmed. srun cuts a task's output into messages of about 1 KiB,
// and mixes those of different tasks. With --label it tells whose each is, but ends each with a newline of
// its own. So a launcher escapes its newlines, and sends each write between two marks:
//
//     BEGIN  bytes, in which a newline is NEWLINE and each of these four marks is escaped  END  '\n'
//
// Between the marks, the reader drops srun's newlines. Outside them, it passes on what others have written.
#pragma once

#include <string>
#include <string_view>

namespace rankrun::launcher {

/// Replaces `frame` with that of these bytes.
void make_frame(std::string& frame, std::string_view bytes);

/// Decodes one stream of one launcher.
class FrameReader {
public:
    /// Takes one line from srun, without its label and its newline.
    void take(std::string_view line, std::string& output);

private:
    bool in_frame_ = false, escaped_ = false;
};

}  // namespace rankrun::launcher
