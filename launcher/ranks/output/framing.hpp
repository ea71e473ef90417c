// Gets a launcher's output through srun intact. srun cuts a task's output into messages of about 1 KiB, and
// interleaves those of different tasks. With --label it says which task each message came from, but it also
// ends each message with a newline of its own. So a launcher escapes its newlines, and sends each write as a
// frame between two marker bytes:
//
//     BEGIN  payload  END  '\n'
//
// In the payload, a newline is written as NEWLINE, and the four marker bytes (BEGIN, END, NEWLINE and ESCAPE)
// are escaped. Inside a frame, the reader drops srun's newlines. Outside frames, it passes on what other
// programs have written.
#pragma once

#include <string>
#include <string_view>

namespace rankrun::launcher {

/// Replaces the contents of `frame` with the frame for `bytes`.
void make_frame(std::string& frame, std::string_view bytes);

/// Decodes one stream of one launcher.
class FrameReader {
public:
    /// Decodes one line from srun, given without its label and its newline, and appends the result to
    /// `output`.
    void take(std::string_view line, std::string& output);

private:
    bool in_frame_ = false, escaped_ = false;
};

}  // namespace rankrun::launcher
