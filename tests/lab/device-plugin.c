// SPDX-License-Identifier: GPL-3.0-or-later
/*
 * The one program of the lab's container image. It is C because an emulated guest starts it in no time.
 *
 *   lab-device plugin   holds /dev/lab_nic open, and offers it to the kubelet as example.com/lab-nic
 *   lab-device use      prints what /dev/lab_nic says, and holds it open
 *   lab-device          does nothing, as a Pod's sandbox or a bystander
 */
#include <err.h>
#include <fcntl.h>
#include <nghttp2/nghttp2.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define DEVICE "/dev/lab_nic"
#define RESOURCE "example.com/lab-nic"
#define SOCKETS "/var/lib/kubelet/device-plugins/"
#define ENDPOINT "lab-nic.sock"
#define SERVICE "/v1beta1.DevicePlugin/"
#define HEADER(name, value) {(uint8_t *)name, (uint8_t *)value, sizeof(name) - 1, sizeof(value) - 1, 0}

/* A protobuf message of strings and messages only, each shorter than 128 bytes. */
struct message {
	size_t size;
	uint8_t bytes[127];
};

static struct message options, devices, allocation, registration;

static void add(struct message *to, int field, const void *bytes, size_t size)
{
	to->bytes[to->size++] = field << 3 | 2;
	to->bytes[to->size++] = size;
	memcpy(to->bytes + to->size, bytes, size);
	to->size += size;
}

static void add_text(struct message *to, int field, const char *text)
{
	add(to, field, text, strlen(text));
}

/* The field numbers are those of k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1/api.proto. */
static void compose(void)
{
	struct message spec = {0}, container = {0};

	for (const char *const *id = (const char *const[]){"nic0", "nic1", NULL}; *id; id++) {
		struct message device = {0};

		add_text(&device, 1, *id);
		add_text(&device, 2, "Healthy");
		add(&devices, 1, device.bytes, device.size);
	}
	add_text(&spec, 1, DEVICE);
	add_text(&spec, 2, DEVICE);
	add_text(&spec, 3, "r");
	add(&container, 3, spec.bytes, spec.size);
	add(&allocation, 1, container.bytes, container.size);
	add_text(&registration, 1, "v1beta1");
	add_text(&registration, 2, ENDPOINT);
	add_text(&registration, 3, RESOURCE);
}

static ssize_t write_message(nghttp2_session *session, int32_t stream, uint8_t *to, size_t room, uint32_t *flags,
			     nghttp2_data_source *source, void *unused)
{
	const struct message *message = source->ptr;
	const uint8_t prefix[] = {0, 0, 0, 0, message->size};

	if (room < sizeof(prefix) + message->size)
		return NGHTTP2_ERR_CALLBACK_FAILURE;
	memcpy(to, prefix, sizeof(prefix));
	memcpy(to + sizeof(prefix), message->bytes, message->size);
	*flags |= NGHTTP2_DATA_FLAG_EOF;
	if (message != &registration)
		*flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
	/* The list of devices is a stream that never ends. */
	if (message != &registration && message != &devices)
		nghttp2_submit_trailer(session, stream, (nghttp2_nv[]){HEADER("grpc-status", "0")}, 1);
	return sizeof(prefix) + message->size;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name, size_t name_size,
		     const uint8_t *value, size_t value_size, uint8_t flags, void *unused)
{
	const char *text = (const char *)value;

	if (!strcmp((const char *)name, ":path")) {
		struct message *answer = !strcmp(text, SERVICE "ListAndWatch") ? &devices :
					 !strcmp(text, SERVICE "Allocate")     ? &allocation : &options;

		puts(text);
		nghttp2_session_set_stream_user_data(session, frame->hd.stream_id, answer);
	} else if (!strcmp((const char *)name, "grpc-status")) {
		printf("registration ended with status %s\n", text);
		_exit(0);
	}
	return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *unused)
{
	const nghttp2_nv headers[] = {HEADER(":status", "200"), HEADER("content-type", "application/grpc")};
	nghttp2_data_provider body = {.read_callback = write_message};

	body.source.ptr = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
	if (body.source.ptr && frame->hd.flags & NGHTTP2_FLAG_END_STREAM)
		nghttp2_submit_response(session, frame->hd.stream_id, headers, 2, &body);
	return 0;
}

/* Until the other end hangs up. With a request it is a client, and otherwise a server. */
static void converse(int link, struct message *request)
{
	const nghttp2_nv headers[] = {
		HEADER(":method", "POST"), HEADER(":scheme", "http"), HEADER(":authority", "localhost"),
		HEADER(":path", "/v1beta1.Registration/Register"), HEADER("content-type", "application/grpc"),
		HEADER("te", "trailers"),
	};
	nghttp2_session_callbacks *callbacks;
	nghttp2_session *session;
	const uint8_t *out;
	uint8_t in[4096];
	ssize_t size;

	nghttp2_session_callbacks_new(&callbacks);
	nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
	nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
	(request ? nghttp2_session_client_new : nghttp2_session_server_new)(&session, callbacks, NULL);
	nghttp2_submit_settings(session, 0, NULL, 0);
	if (request)
		nghttp2_submit_request(session, NULL, headers, 6, &(nghttp2_data_provider){{.ptr = request}, write_message}, NULL);
	do {
		while ((size = nghttp2_session_mem_send(session, &out)) > 0)
			send(link, out, size, MSG_NOSIGNAL);
		size = read(link, in, sizeof(in));
	} while (size > 0 && nghttp2_session_mem_recv(session, in, size) >= 0);
	nghttp2_session_del(session);
	nghttp2_session_callbacks_del(callbacks);
	close(link);
}

static void offer(void)
{
	struct sockaddr_un own = {AF_UNIX, SOCKETS ENDPOINT}, kubelet = {AF_UNIX, SOCKETS "kubelet.sock"};
	int listener = socket(AF_UNIX, SOCK_STREAM, 0);

	unlink(own.sun_path);
	if (bind(listener, (struct sockaddr *)&own, sizeof(own)) || listen(listener, 1))
		err(1, "%s", own.sun_path);
	/* The kubelet calls back before it answers a registration. */
	if (!fork()) {
		int link = socket(AF_UNIX, SOCK_STREAM, 0);

		while (connect(link, (struct sockaddr *)&kubelet, sizeof(kubelet)))
			sleep(1);
		converse(link, &registration);
		_exit(1);
	}
	converse(accept(listener, NULL, NULL), NULL);
	close(listener);
}

static void leave(int number)
{
	_exit(0);
}

int main(int count, char **words)
{
	char line[256] = "";

	signal(SIGTERM, leave);
	signal(SIGCHLD, SIG_IGN);
	setlinebuf(stdout);
	if (count > 1) {
		int device = open(DEVICE, O_RDONLY);

		if (device < 0 || read(device, line, sizeof(line) - 1) < 0)
			err(1, DEVICE);
		fputs(line, stdout);
	}
	if (count > 1 && !strcmp(words[1], "plugin"))
		for (compose();; sleep(1))
			offer();
	for (;;)
		pause();
}
