import js from "@eslint/js";

// The type checker knows Node's globals, and finds undefined names.
export default [js.configs.recommended, { rules: { "no-undef": "off" } }];
