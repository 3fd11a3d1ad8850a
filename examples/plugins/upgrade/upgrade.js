// A tool, `dsh_upgrade`, that reads package.json to write its prompt, and has the built-in
// `delegation` plugin verify the project's own test script.

import { listDir, read } from "dsh:plugin/workspace@0.1.1";

/** @typedef {import("dsh:plugin/types@0.1.1").Call} Call */
/** @typedef {Record<string, Record<string, string> | undefined>} PackageJson */

const SECTIONS = ["dependencies", "devDependencies", "optionalDependencies"];
const LOCK_FILES = { "pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun" };
const MAX_READ = 1 << 20;

/** @type {typeof import("dsh:plugin/about@0.1.1")} */
export const about = {
  describe: () => ({
    description: "Upgrades an npm dependency, and verifies the project's tests",
    version: "0.1.0",
    settings: [],
  }),
};

/** @type {typeof import("dsh:plugin/templates@0.1.1")} */
export const templates = {
  tools: () => [
    {
      name: "dsh_upgrade",
      description:
        "Have DSH upgrade one dependency of a JavaScript project and adapt the code to it. " +
        "The run fails unless the project's test script passes afterwards.",
      access: "write",
      parameters: [
        { name: "name", description: "The package.", kind: "text", required: true, choices: [] },
        {
          name: "version",
          description: "The version, range or tag to move to.",
          kind: "text",
          required: false,
          default: { tag: "text", val: "latest" },
          choices: [],
        },
      ],
    },
  ],

  // A thrown string is the `error` of the WIT result, and is shown to the caller.
  render(call) {
    const name = text(call, "name");
    const manifest = packageJson();
    const section = SECTIONS.find((key) => Object.hasOwn(manifest[key] ?? {}, name));
    if (!section) throw `package.json does not depend on ${name}`;
    if (!manifest.scripts?.test) throw "package.json has no test script to verify an upgrade with";

    const files = listDir(".");
    const manager = Object.entries(LOCK_FILES).find(([file]) => files.includes(file))?.[1] ?? "npm";
    const verify = `${manager} run test`;
    return {
      prompt:
        `Upgrade ${name} (now ${manifest[section]?.[name]} in ${section}) to ` +
        `${text(call, "version")}, with ${manager}. Read its changelog for breaking changes, and ` +
        `adapt every use. Your last tool call must be exactly \`${verify}\`, and it must pass. ` +
        "Answer briefly: the new version, and what you had to change, with path:line.",
      processors: [
        {
          plugin: "delegation",
          options: [{ name: "verify", value: { tag: "text", val: verify } }],
          required: true,
        },
      ],
    };
  },
};

/**
 * @param {Call} call
 * @param {string} name
 * @returns {string}
 */
function text(call, name) {
  const value = call.arguments.find((field) => field.name === name)?.value;
  if (value?.tag !== "text") throw `the call has no ${name}`;
  return value.val;
}

/** @returns {PackageJson} */
function packageJson() {
  try {
    // QuickJS has no TextDecoder.
    const bytes = read("package.json", 0n, MAX_READ);
    const escaped = Array.from(bytes, (byte) => `%${byte.toString(16).padStart(2, "0")}`);
    return JSON.parse(decodeURIComponent(escaped.join("")).trim());
  } catch (error) {
    throw `cannot read the workspace's package.json (${error}): pass the package's folder as cwd`;
  }
}
