import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";
import ts from "typescript-eslint";

export default defineConfig(
  globalIgnores(["target", "**/dist", "**/.venv"]),
  js.configs.recommended,
  {
    files: ["**/*.{js,mjs}"],
    // Tests hand functions to a browser, so one file may have the globals of both.
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
  },
  {
    files: ["**/*.{ts,tsx}"],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: {
      parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname },
    },
  },
  { rules: { eqeqeq: ["error", "always", { null: "ignore" }], "prefer-const": "error" } },
);
