/* A mock V4L2 webcam, for LD_PRELOAD. It handles every V4L2 ioctl of the process.
 *
 * The device is a regular file of four 2 MiB buffers, which the client maps as it would a driver's.
 * These environment variables describe the camera:
 *   MOCK_V4L2_MODES         its modes, as "YUYV 640 480 30 MJPG 1280 720 30"
 *   MOCK_V4L2_BUFFER_SIZES  the payload bytes of successive MJPG buffers; the last value repeats
 *   MOCK_V4L2_DIM           if set, auto exposure halves the frame rate unless its priority control is 0
 */
#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <linux/videodev2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { BUFFER_COUNT = 4, BUFFER_BYTES = 2 << 20 };

static struct mode { unsigned format, width, height, fps; } current;
static unsigned fps, frame_index, queued_buffers, exposure_priority;
static long time_us;

/* The frame rate of the most recent buffer. */
unsigned mock_v4l2_delivered_fps;

static int fail(int code) { errno = code; return -1; }

/* As uvcvideo does, substitute the first format for an unknown one, and the nearest size for any other. */
static void select_mode(struct v4l2_pix_format *request) {
  const char *text = getenv("MOCK_V4L2_MODES");
  char name[5];
  struct mode mode;
  int length, best_cost = INT_MAX;
  while (sscanf(text, "%4s %u %u %u%n", name, &mode.width, &mode.height, &mode.fps, &length) == 4) {
    text += length;
    mode.format = v4l2_fourcc(name[0], name[1], name[2], name[3]);
    int cost = abs((int)(mode.width - request->width)) + abs((int)(mode.height - request->height));
    if (mode.format != request->pixelformat) cost += 100000;
    if (cost < best_cost) { best_cost = cost; current = mode; }
  }
  fps = current.fps;
}

static void describe_mode(struct v4l2_pix_format *format) {
  format->pixelformat = current.format;
  format->width = current.width;
  format->height = current.height;
  format->bytesperline = 2 * current.width;
  format->sizeimage = 2 * current.width * current.height;
}

static unsigned get_payload_size(void) {
  if (current.format != V4L2_PIX_FMT_MJPEG) return 2 * current.width * current.height;
  char *text = getenv("MOCK_V4L2_BUFFER_SIZES");
  unsigned size = 0;
  for (unsigned index = 0; index <= frame_index && *text; index++) size = strtoul(text, &text, 10);
  return size;
}

static int dequeue_buffer(struct v4l2_buffer *buffer) {
  if (!queued_buffers) return fail(EINVAL);
  buffer->index = __builtin_ctz(queued_buffers);
  queued_buffers &= ~(1u << buffer->index);
  buffer->length = BUFFER_BYTES;
  buffer->bytesused = get_payload_size();
  mock_v4l2_delivered_fps = getenv("MOCK_V4L2_DIM") && exposure_priority ? fps / 2 : fps;
  time_us += 1000000 / mock_v4l2_delivered_fps;
  buffer->timestamp = (struct timeval){time_us / 1000000, time_us % 1000000};
  frame_index++;
  return 0;
}

/* Restore the state of a camera that has just been connected. */
void mock_v4l2_reset(void) {
  frame_index = queued_buffers = 0;
  exposure_priority = 1;
}

int ioctl(int descriptor, unsigned long request, void *argument) {
  if (_IOC_TYPE(request) != 'V') return syscall(SYS_ioctl, descriptor, request, argument);
  struct v4l2_buffer *buffer = argument;
  struct v4l2_control *control = argument;
  struct v4l2_fract *interval = &((struct v4l2_streamparm *)argument)->parm.capture.timeperframe;
  switch ((unsigned)request) {
    case VIDIOC_QUERYCAP:
      ((struct v4l2_capability *)argument)->capabilities = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING;
      return 0;
    case VIDIOC_S_FMT:
      select_mode(&((struct v4l2_format *)argument)->fmt.pix); /* falls through */
    case VIDIOC_G_FMT:
      describe_mode(&((struct v4l2_format *)argument)->fmt.pix);
      return 0;
    case VIDIOC_S_PARM:
      fps = interval->denominator < current.fps ? interval->denominator : current.fps; /* falls through */
    case VIDIOC_G_PARM:
      *interval = (struct v4l2_fract){1, fps};
      return 0;
    case VIDIOC_S_CTRL:
      if (control->id != V4L2_CID_EXPOSURE_AUTO_PRIORITY || !getenv("MOCK_V4L2_DIM")) return fail(EINVAL);
      exposure_priority = control->value;
      return 0;
    case VIDIOC_REQBUFS:
      ((struct v4l2_requestbuffers *)argument)->count = BUFFER_COUNT;
      queued_buffers = 0;
      return 0;
    case VIDIOC_QUERYBUF:
      buffer->length = BUFFER_BYTES;
      buffer->m.offset = buffer->index * BUFFER_BYTES;
      return 0;
    case VIDIOC_QBUF:
      queued_buffers |= 1u << buffer->index;
      return 0;
    case VIDIOC_DQBUF:
      return dequeue_buffer(buffer);
    case VIDIOC_STREAMON:
    case VIDIOC_STREAMOFF:
      return 0;
    default:
      return fail(ENOTTY);
  }
}
