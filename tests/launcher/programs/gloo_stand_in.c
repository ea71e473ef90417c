// Built as a library with gloo's name, so that a rank which blocks in it is seen to wait for the others.

#include <sys/socket.h>

int await_peer(int socket) {
    char byte;
    return recv(socket, &byte, 1, 0) == 1;
}
