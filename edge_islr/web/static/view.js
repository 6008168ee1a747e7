// The live skeleton, drawn mirrored, over the camera image if that is enabled.

// Polylines, as landmark indices.
const BODY_CHAINS = [[15, 13, 11, 12, 14, 16], [11, 23, 24, 12]];
const FACE_CHAINS = [[1, 3], [4, 6], [9, 10]];
const HAND_CHAINS = [[0, 1, 2, 3, 4], [0, 5, 6, 7, 8], [9, 10, 11, 12], [13, 14, 15, 16], [0, 17, 18, 19, 20], [5, 9, 13, 17]];
const NOSE = 0;
const LEFT_SHOULDER = 11;
const RIGHT_SHOULDER = 12;
const CANVAS_WIDTH = 960;
const IMAGE_INTERVAL_MS = 66;

export class SkeletonView {
  /** Whether the camera's frames are already mirrored. */
  mirrored = false;
  #canvas;
  #context;
  #imageUrl = null;
  #image = null;
  #clearCount = 0;
  #nextFetchTime = 0;

  constructor(canvas) {
    this.#canvas = canvas;
    this.#context = canvas.getContext("2d");
  }

  get showsImage() {
    return this.#imageUrl !== null;
  }

  /** Starts polling `url` for the background image. Null stops it. */
  setImageUrl(url) {
    if (url !== this.#imageUrl) this.clear();
    this.#imageUrl = url;
  }

  /** Also invalidates an image request in flight, since the image may show a visitor who has left. */
  clear() {
    this.#clearCount++;
    this.#image?.close();
    this.#image = null;
    this.#context.reset();
  }

  drawFrame({ size, pose, left_hand, right_hand }) {
    const context = this.#context;
    this.#canvas.width = CANVAS_WIDTH;
    this.#canvas.height = Math.round((CANVAS_WIDTH * size[1]) / size[0]);
    if (this.showsImage) this.#drawImage();
    this.#mirrorCanvas();
    if (!(pose?.[LEFT_SHOULDER] && pose[RIGHT_SHOULDER])) return;
    context.lineCap = context.lineJoin = "round";
    const shoulderWidth = Math.abs(pose[LEFT_SHOULDER][0] - pose[RIGHT_SHOULDER][0]) * CANVAS_WIDTH;
    this.#drawChains(pose, BODY_CHAINS, "#8fa3c0b0", shoulderWidth / 22);
    if (pose[NOSE] && !this.showsImage) {
      context.beginPath();
      context.ellipse(...this.#toPixels(pose[NOSE]), shoulderWidth * 0.22, shoulderWidth * 0.29, 0, 0, 2 * Math.PI);
      context.stroke();
      this.#drawChains(pose, FACE_CHAINS, "#8fa3c0", shoulderWidth / 45);
    }
    if (left_hand) this.#drawChains(left_hand, HAND_CHAINS, "#5cd6ff", shoulderWidth / 50);
    if (right_hand) this.#drawChains(right_hand, HAND_CHAINS, "#ffd35c", shoulderWidth / 50);
  }

  #mirrorCanvas() {
    this.#context.setTransform(-1, 0, 0, 1, CANVAS_WIDTH, 0);
  }

  #toPixels([x, y]) {
    return [x * this.#canvas.width, y * this.#canvas.height];
  }

  /** Missing (null) landmarks are skipped. */
  #drawChains(landmarks, chains, strokeStyle, lineWidth) {
    const context = Object.assign(this.#context, { strokeStyle, lineWidth });
    context.beginPath();
    for (const chain of chains) {
      const [first, ...rest] = chain.map((index) => landmarks[index]).filter(Boolean);
      if (first) context.moveTo(...this.#toPixels(first));
      for (const landmark of rest) context.lineTo(...this.#toPixels(landmark));
    }
    context.stroke();
  }

  #drawImage() {
    if (!this.mirrored) this.#mirrorCanvas();
    if (this.#image) this.#context.drawImage(this.#image, 0, 0, this.#canvas.width, this.#canvas.height);
    if (performance.now() >= this.#nextFetchTime) this.#fetchImage();
  }

  async #fetchImage() {
    const startTime = performance.now();
    const clearCount = this.#clearCount;
    this.#nextFetchTime = Infinity; // At most one request is in flight.
    const image = await fetch(this.#imageUrl)
      .then((response) => response.blob())
      .then(createImageBitmap)
      .catch(() => null);
    this.#nextFetchTime = startTime + IMAGE_INTERVAL_MS;
    if (clearCount !== this.#clearCount) return image?.close();
    this.#image?.close();
    this.#image = image;
  }
}
