"""Draws the reception dialogue in a full-screen Tk window."""

import io
import sys
import time
import tkinter as tk
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from urllib.parse import urlencode

from PIL import Image, ImageSequence, ImageTk

from reception import Button, View

BACKGROUND = "#12161d"
PANEL = "#1d2430"
TEXT = "#f3f5f8"
ACCENT = "#ffd35c"
ERROR = "#ff8a7a"
CHOICE_WIDTH = 320  # The width of the avatar's animation, in pixels.


class Window:
    def __init__(self, fetch_animation: Callable[[str], bytes | None]) -> None:
        """`fetch_animation(query)` returns an animated WebP image, or None."""
        try:
            self._root = tk.Tk()
        except tk.TclError as error:
            sys.exit(f"Cannot open a window ({error}). Use --terminal.")
        self._width = self._root.winfo_screenwidth()
        height = self._root.winfo_screenheight()
        self._font_size = min(self._width, height) // 30
        self._root.geometry(f"{self._width}x{height}")
        self._root.attributes("-fullscreen", True)
        self._root.configure(background=BACKGROUND)
        self._root.bind("<Escape>", lambda _: sys.exit())
        self._root.protocol("WM_DELETE_WINDOW", sys.exit)
        self._fetch_animation = fetch_animation
        self._executor = ThreadPoolExecutor(1)
        self._animations: dict[str, Future[list[Image.Image]]] = {}
        self._choice_images: dict[str, ImageTk.PhotoImage] = {}
        self._view = View("")

    def clear_animations(self) -> None:
        self._animations.clear()

    def show_view(self, view: View) -> None:
        has_changed = view != self._view
        self._view = view
        if has_changed:
            self._rebuild_widgets(view)
        for label, image in self._choice_images.items():
            if label not in self._animations:
                self._animations[label] = self._executor.submit(self._load_frames, label)
            if self._animations[label].done() and (frames := self._animations[label].result()):
                frame_index = int(1000 * time.monotonic() / frames[0].info["duration"])
                image.paste(frames[frame_index % len(frames)])
        self._root.update()

    def _load_frames(self, label: str) -> list[Image.Image]:
        content = self._fetch_animation(urlencode({"label": label}))
        return ImageSequence.all_frames(Image.open(io.BytesIO(content))) if content else []

    def _rebuild_widgets(self, view: View) -> None:
        for widget in self._root.winfo_children():
            widget.destroy()
        self._choice_images = {}
        self._add_text("  ·  ".join(view.answers), TEXT, 1.0).pack(pady=10)
        self._add_text(view.title, ERROR if view.is_error else TEXT, 1.9).pack(expand=True, anchor="s")
        self._add_text(view.notice, ACCENT, 1.1).pack(pady=10)
        self._add_text(view.entry, ACCENT, 2.0).pack()
        self._add_buttons("keys", 10).pack()
        self._add_buttons("choices", max(1, self._width // (CHOICE_WIDTH + 50))).pack(expand=True, anchor="n")
        self._add_buttons("buttons", 4).pack(anchor="e")
        self._add_text(view.consent_text, ERROR if view.is_consent_error else TEXT, 0.8).pack()
        self._add_buttons("consent_buttons", 2).pack(pady=10)

    def _add_text(self, text: str, color: str, scale: float) -> tk.Label:
        font = ("sans", -round(scale * self._font_size))
        return tk.Label(
            self._root, text=text, fg=color, bg=BACKGROUND, font=font, wraplength=self._width - 40
        )

    def _add_buttons(self, group: str, column_count: int) -> tk.Frame:
        frame = tk.Frame(self._root, bg=BACKGROUND)
        buttons: list[Button] = getattr(self._view, group)
        for index, button in enumerate(buttons):
            widget = tk.Button(frame, text=button.text, command=partial(self._press_button, group, index))
            widget.configure(fg=TEXT, bg=PANEL, font=("sans", -self._font_size), relief="flat")
            widget.configure(activeforeground=TEXT, activebackground=PANEL)
            widget.configure(highlightthickness=2, highlightbackground=ACCENT if button.is_enabled else PANEL)
            widget.grid(row=index // column_count, column=index % column_count, padx=6, pady=6, sticky="nsew")
            if button.label:
                image = ImageTk.PhotoImage("RGB", (CHOICE_WIDTH, CHOICE_WIDTH * 3 // 4))
                widget.configure(image=image, compound="top", wraplength=CHOICE_WIDTH)
                self._choice_images[button.label] = image
        return frame

    def _press_button(self, group: str, index: int) -> None:
        """The handler is looked up in the latest view: an equal view can refer to a newer event."""
        buttons = getattr(self._view, group)
        if buttons and buttons[index].is_enabled:
            self._view = View("")  # A second touch in the same poll would act on an outdated view.
            buttons[index].on_press()
