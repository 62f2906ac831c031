// Written by `hookbus install opencode`. It asks hookbus about each prompt, tool call and result.
import { execFile } from "node:child_process"
import { fileURLToPath } from "node:url"

const HOOK = {
  "command": [
    "/opt/hookbus/bin/python",
    "-I",
    "-S",
    "/opt/hookbus/site-packages/hookbus/__main__.py",
    "hook",
    "opencode",
    "--settings",
    "/home/on-call/.config/hookbus/hosts/opencode.json"
  ],
  "seconds": 42,
  "failOpen": false
}

// The hook's answer. If it cannot run, that is a block, unless it was installed to fail open.
function runHook(payload) {
  const failed = { decision: "block", reason: "hookbus could not run. Run hookbus install opencode again." }
  const limits = { timeout: HOOK.seconds * 1000, killSignal: "SIGKILL", maxBuffer: 1 << 27 }
  const [program, ...words] = HOOK.command
  return new Promise((resolve, reject) => {
    const done = (error, output) => (error ? reject(error) : resolve(output))
    const { stdin } = execFile(program, [...words, "--event", payload.hook_event_name], limits, done)
    stdin.on("error", () => {}) // `done` hears of it too
    stdin.end(JSON.stringify(payload))
  })
    .then((output) => (output ? JSON.parse(output) : {}))
    .catch(() => (HOOK.failOpen ? {} : failed))
}

export const Hookbus = async ({ directory, client }) => {
  const sessions = new Set()
  const ask = (hook_event_name, session_id, fields) =>
    runHook({ hook_event_name, session_id, cwd: directory, ...fields })
  const show = (message) => client.tui.showToast({ body: { message, variant: "warning" } }).catch(() => {})

  return {
    async "chat.message"({ sessionID }, { parts }) {
      if (!sessions.has(sessionID)) {
        sessions.add(sessionID)
        await ask("SessionStart", sessionID, { source: "startup" })
      }
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic)
      const attached = parts.filter((part) => part.type === "file" && part.url.startsWith("file:"))
      const answer = await ask("UserPromptSubmit", sessionID, {
        prompt: typed.map((part) => part.text).join("\n"),
        files: attached.map((part) => fileURLToPath(part.url)),
      })
      if (answer.systemMessage) await show(answer.systemMessage)
      if (answer.decision === "block") {
        // OpenCode reports the error only as an unexpected one.
        console.error(answer.reason)
        await show(answer.reason)
        throw new Error(answer.reason)
      }
    },

    async "tool.execute.before"({ tool, sessionID }, { args }) {
      const answer = await ask("PreToolUse", sessionID, { tool_name: tool, tool_input: args })
      if (answer.decision === "block") throw new Error(answer.reason)
      if (answer.tool_input) {
        // The tool runs with this very object.
        for (const key of Object.keys(args)) delete args[key]
        Object.assign(args, answer.tool_input)
      }
    },

    async "tool.execute.after"({ tool, sessionID, args }, result) {
      if (!result) return // a subagent's task that failed
      const isMcp = Array.isArray(result.content)
      const tool_response = isMcp ? result.content : result.output
      const answer = await ask("PostToolUse", sessionID, { tool_name: tool, tool_input: args, tool_response })
      if (answer.decision !== "block" && !answer.tool_response) return
      delete result.structuredContent
      delete result.attachments
      if (isMcp) result.content = answer.tool_response ?? [{ type: "text", text: answer.reason }]
      else result.output = answer.reason
    },

    async dispose() {
      await Promise.all([...sessions].map((session) => ask("SessionEnd", session, { reason: "exit" })))
    },
  }
}
