// Written by `repomaster setup`, which also updates and removes it. It serves opencode 1 and 2.
import { execFile } from "node:child_process"

const LAUNCHER = {}

// What is added to the system prompt is not stored, so it is kept here and added to each request.
const briefs = new Map()

function runHook(input) {
  return new Promise((resolve) => {
    const options = { env: { ...process.env, ...LAUNCHER.env }, timeout: 10000 }
    const child = execFile(LAUNCHER.program, ["hook", "opencode"], options, (_, stdout) => resolve(stdout))
    child.stdin.on("error", () => {})
    child.stdin.end(JSON.stringify(input))
  })
}

async function onPrompt(session_id, cwd, prompt) {
  const source = briefs.has(session_id) ? undefined : "clear"
  if (source) briefs.set(session_id, [])
  try {
    const output = await runHook({ hook_event_name: "UserPromptSubmit", session_id, cwd, prompt, source })
    if (!output) return
    const { hookSpecificOutput, systemMessage } = JSON.parse(output)
    briefs.get(session_id).push(hookSpecificOutput.additionalContext)
    return systemMessage
  } catch {
    // A prompt goes out whatever happens here.
  }
}

export default {
  id: "repomaster",

  async server({ directory, client }) {
    return {
      "chat.message": async ({ sessionID }, { parts }) => {
        const typed = parts.filter((part) => part.type === "text" && !part.synthetic)
        const message = await onPrompt(sessionID, directory, typed.map((part) => part.text).join("\n"))
        if (message) client.tui.showToast({ body: { message, variant: "info" } }).catch(() => {})
      },
      "experimental.chat.system.transform": async ({ sessionID }, { system }) => {
        // Some servers take only one system message.
        for (const text of briefs.get(sessionID) ?? []) system.push(`${system.pop() ?? ""}\n\n${text}`)
      },
    }
  },

  async setup({ session, location }) {
    if (!session) return // opencode 1 calls this too
    await session.hook("prompt", async ({ sessionID, prompt }) => {
      await onPrompt(sessionID, location.directory, prompt.text)
    })
    await session.hook("context", ({ sessionID, system }) => {
      for (const text of briefs.get(sessionID) ?? []) system.push({ type: "text", text })
    })
  },
}
