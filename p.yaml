tool_result:
  - secrets: {placeholder: "<<{name}>>"}
placeholders_ok: [write]
