// Builds src into ../bundle. With --check, it only fails if ../bundle is out of date.
import { readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const notices = ["preact", "uplot", "@dagrejs/dagre", "@dagrejs/graphlib"]
  .map((name) => `${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, "utf8")}`)
  .join("\n");

const { outputFiles } = await build({
  entryPoints: {
    console: "src/main.tsx",
    index: "src/index.html",
    icon: "src/icon.svg",
  },
  loader: { ".html": "copy", ".svg": "copy" },
  footer: { js: `/*\n${notices}*/` },
  outdir: "../bundle",
  bundle: true,
  minify: true,
  lineLimit: 500,
  format: "esm",
  target: ["chrome123", "firefox124", "safari17.5"],
  write: false,
});

for (const { path, contents } of outputFiles) {
  if (!process.argv.includes("--check")) {
    writeFileSync(path, contents);
  } else if (!readFileSync(path).equals(contents)) {
    console.error(`${path} is out of date: run make console`);
    process.exitCode = 1;
  }
}
