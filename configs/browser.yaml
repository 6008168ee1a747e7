# For a kiosk app, such as examples/reception:  edge-islr run --config browser.yaml
web:
  origins: [http://127.0.0.1:8000]
  # The console, and the review page at http://127.0.0.1:5580/review
  # console: true

# With this, the page asks each visitor whether their signs may be stored. See docs/feedback.md.
# feedback:
#   folder: feedback
