// A service for cubes, which is quick even under emulation. It takes HTTP on port 80.
//
//   any path    $VERSION, the host name, a number that is drawn at the start, and a count of requests
//   .../slow    the same after a tenth of a second
//   .../wait    the same once the file /go is there, having written "waiting"
//   .../exit    exits with 3
//   /tally/N    adds the number N to a list in its memory, and gives that list's length
//   /tally      the list
//   an upgrade  a WebSocket room: each message is added to its history, which all are then sent
//
// With $PEER it first connects to that host's port 80, and keeps the connection.
// With $DIARY it notes its starts and stops in that file.

#define _GNU_SOURCE
#include <arpa/inet.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

static const char *version;
static int listener;
static unsigned drawn;
static _Atomic unsigned requests;

static pthread_mutex_t room = PTHREAD_MUTEX_INITIALIZER;
static char history[126];
static char is_in_room[1024];

static pthread_mutex_t tallying = PTHREAD_MUTEX_INITIALIZER;
static unsigned tallied[1 << 18], tallies;

static void note(const char *what) {
    FILE *diary = getenv("DIARY") ? fopen(getenv("DIARY"), "a") : NULL;
    if (diary) {
        fprintf(diary, "%s %s\n", what, version);
        fclose(diary);
    }
}

static void stop(int signal) {
    (void)signal;
    note("stop");
    _exit(0);
}

// The first line that a shell command writes.
static void ask(const char *command, char *line, int room) {
    FILE *output = popen(command, "r");
    if (!fgets(line, room, output)) exit(1);
    line[strcspn(line, "\n")] = 0;
    pclose(output);
}

static void chat(int client, FILE *input, const char *key) {
    char command[256], accept[64];
    unsigned char head[6], text[128];
    sprintf(command, "printf %s258EAFA5-E914-47DA-95CA-C5AB0DC85B11 | sha1sum | cut -c-40 | xxd -r -p | base64", key);
    ask(command, accept, sizeof accept);
    pthread_mutex_lock(&room);
    dprintf(client, "HTTP/1.1 101 \r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: %s\r\n\r\n", accept);
    is_in_room[client] = 1;
    pthread_mutex_unlock(&room);
    while (fread(head, 6, 1, input) && head[0] == 0x81 && fread(text, head[1] & 127, 1, input)) {
        pthread_mutex_lock(&room);
        for (int at = 0, end = strlen(history); at < (head[1] & 127) && end < 125; at++)
            history[end++] = text[at] ^ head[2 + at % 4];
        for (int other = 0; other < 1024; other++)
            if (is_in_room[other]) dprintf(other, "\x81%c%s", (int)strlen(history), history);
        pthread_mutex_unlock(&room);
    }
    is_in_room[client] = 0;
}

static void tally(int client, const char *path) {
    char *body;
    size_t length;
    FILE *output = open_memstream(&body, &length);
    pthread_mutex_lock(&tallying);
    if (tallies == sizeof tallied / sizeof *tallied) exit(1);
    if (sscanf(path, " /tally/%u", &tallied[tallies]) == 1) fprintf(output, "%u", ++tallies);
    else for (unsigned at = 0; at < tallies; at++) fprintf(output, "%u\n", tallied[at]);
    pthread_mutex_unlock(&tallying);
    fclose(output);
    dprintf(client, "HTTP/1.1 200 OK\r\nContent-Length: %zu\r\n\r\n%s", length, body);
    free(body);
}

static void *serve(void *descriptor) {
    int client = (long)descriptor;
    FILE *input = fdopen(client, "r");
    char first[2048], line[2048], key[64] = "", host[65], body[256];
    while (fgets(first, sizeof first, input)) {
        while (fgets(line, sizeof line, input) && line[0] != '\r')
            if (!strncasecmp(line, "sec-websocket-key:", 18)) sscanf(line + 18, "%63s", key);
        if (*key) {
            chat(client, input, key);
            break;
        }
        if (strstr(first, " /tally")) {
            tally(client, strchr(first, ' '));
            continue;
        }
        if (strstr(first, "/exit")) {
            // Or the kernel might close this client first, and take its next request only to reset it.
            shutdown(listener, SHUT_RDWR);
            exit(3);
        }
        if (strstr(first, "/slow")) usleep(100000);
        if (strstr(first, "/wait")) {
            puts("waiting");
            while (access("/go", F_OK)) usleep(50000);
        }
        gethostname(host, sizeof host);
        int length = sprintf(body, "%s %s %u %u", version, host, drawn, ++requests);
        dprintf(client, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", length, body);
    }
    fclose(input);
    return NULL;
}

static void connect_to_peer(void) {
    char found[64];
    ask("nslookup -type=a $PEER | sed -n 's/^Address: //p' | tail -n 1", found, sizeof found);
    struct sockaddr_in peer = {AF_INET, htons(80), {inet_addr(found)}, {0}};
    int connection = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(connection, (struct sockaddr *)&peer, sizeof peer)) exit(1);
    char answer[256] = "";
    dprintf(connection, "GET / HTTP/1.1\r\n\r\n");
    if (read(connection, answer, sizeof answer - 1) <= 0) exit(1);
    printf("its peer is %.*s\n", (int)strcspn(strstr(answer, "\r\n\r\n") + 4, " "), strstr(answer, "\r\n\r\n") + 4);
}

int main(void) {
    setlinebuf(stdout);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGTERM, stop);
    version = getenv("VERSION") ?: "-";
    if (getrandom(&drawn, sizeof drawn, 0) < 0) return 1;
    if (getenv("PEER")) connect_to_peer();
    note("start");

    struct sockaddr_in any = {AF_INET, htons(80), {INADDR_ANY}, {0}};
    listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&any, sizeof any) || listen(listener, 1024)) return 1;
    printf("%s is listening\n", version);
    for (pthread_t thread;;) {
        long client = accept(listener, NULL, NULL);
        if (client >= 0 && !pthread_create(&thread, NULL, serve, (void *)client)) pthread_detach(thread);
    }
}
