// The companion: dsh-mcp's plugin inside a DSH worker. It puts each model request and tool call to
// the host and waits for the answer. It decides nothing. `protocol.rs` describes the messages.

import { AsyncLocalStorage } from 'node:async_hooks'
import { subscribe } from 'node:diagnostics_channel'
import { existsSync } from 'node:fs'
import { connect } from 'node:net'
import { sep } from 'node:path'

/**
 * DSH's own objects, whose types a local plugin cannot import. `missingHooks` checks what is used.
 * @typedef {any} Dsh
 * @typedef {Record<string, any>} Message
 * @typedef {{ session?: string, id?: string, grant: Message, processes: Dsh[] }} Call
 */

export const name = 'dsh-mcp-companion'
export const inject = ['agents', 'fs', 'llm', 'sandbox', 'sandboxPolicy', 'sessions', 'shell', 'subprocess', 'tools']

const PROBE = 'dsh-mcp-probe'
const LONGEST_TIMER_MS = 2 ** 31 - 1

/** The tool call or command that the running code works for. @type {AsyncLocalStorage<Call>} */
const current = new AsyncLocalStorage()

class Host {
  /** @type {Map<number, (reply: Message) => void>} */
  #waiting = new Map()
  #lastId = 0
  #socket

  /** @param {Record<string, (order: Message) => unknown>} orders */
  constructor(orders) {
    const [port, token] = String(process.env.DSH_MCP_COMPANION).split(':')
    this.#socket = connect({ host: '127.0.0.1', port: Number(port), noDelay: true }).unref()
    this.#socket.write(`${token}\n`)
    /** @type {string[]} */
    let pieces = []
    this.#socket.setEncoding('utf8').on('data', text => {
      const [more, ...starts] = String(text).split('\n')
      pieces.push(more)
      for (const start of starts) {
        void this.#receive(JSON.parse(pieces.join('')), orders)
        pieces = [start]
      }
    })
    // 'close' follows an error.
    this.#socket.on('error', () => {})
    this.#socket.on('close', () => this.#waiting.forEach(settle => settle({ error: 'dsh-mcp is gone' })))
  }

  /** @param {Message} message @param {Record<string, (order: Message) => unknown>} orders */
  async #receive(message, orders) {
    const { id, order } = message
    if (!order) return this.#waiting.get(id)?.(message)
    try {
      this.#send({ reply: id, result: (await orders[order](message)) ?? null })
    } catch (error) {
      this.#send({ reply: id, failure: failureOf(error) })
    }
  }

  /** @param {Message} message */
  #send(message) {
    this.#socket.write(`${JSON.stringify(message)}\n`)
  }

  /**
   * Rejects if the host refuses.
   * @param {string | undefined} session @param {string} type @param {Message} [facts]
   * @returns {Promise<Message>}
   */
  async ask(session, type, facts) {
    if (this.#socket.destroyed) throw new Error('dsh-mcp is gone')
    const id = ++this.#lastId
    /** @type {Message} */
    const reply = await new Promise(settle => {
      this.#waiting.set(id, settle)
      this.#send({ id, session, event: { type, ...facts } })
    })
    this.#waiting.delete(id)
    if (reply.error) throw new Error(reply.error)
    return reply.answer
  }

  close() {
    this.#socket.end()
  }
}

/** @param {Dsh} error @returns {Message} */
function failureOf(error) {
  return { code: error?.info?.code ?? error?.code, message: String(error?.message ?? error) }
}

/** @param {Dsh} error @returns {string[]} */
function causesOf(error) {
  if (!error) return []
  return [error.message || error.code, ...causesOf(error.errors?.[0] ?? error.cause)]
}

/** @param {Dsh} handle @returns {Message} */
function outputOf(handle) {
  /** @param {string} stream */
  const read = stream => ({ text: handle?.collected?.[stream]?.readFrom(0).text ?? '' })
  return { stdout: read('stdout'), stderr: read('stderr') }
}

/** A subagent's work counts for the session that began it. @param {Dsh} ctx @param {string} id @returns {string} */
function rootOf(ctx, id) {
  const { parentSession } = ctx.sessions.get(id)?.header ?? {}
  return parentSession ? rootOf(ctx, parentSession) : id
}

/** @param {Dsh} ctx @param {Host} host */
function relayRequests(ctx, host) {
  // DSH's error for a failed connection drops the cause.
  let lastFault = { at: 0, text: '' }
  subscribe('undici:request:error', (/** @type {Dsh} */ { request, error }) => {
    lastFault = { at: performance.now(), text: [new URL(request.origin).host, ...causesOf(error)].join(': ') }
  })

  /** What the host lets out in place of each message, and of each request. */
  const cleared = new WeakMap()
  const { adapterStream } = Object.getPrototypeOf(ctx.llm)
  /** @param {Dsh} options @param {...Dsh} rest */
  ctx.llm.adapterStream = function (options, ...rest) {
    return adapterStream.call(this, cleared.get(options) ?? options, ...rest)
  }

  /** @param {Dsh} options @param {() => AsyncIterable<Dsh>} next */
  async function* stream(options, next) {
    /** @type {{ sessionId: string, model: string, system?: string, messages: object[] }} */
    const { sessionId, model, system, messages } = options
    const [session, unseen] = [rootOf(ctx, sessionId), messages.filter(message => !cleared.has(message))]
    const { masked } = await host.ask(session, 'request', { unseen: [...unseen, system] })
    unseen.forEach((message, index) => cleared.set(message, masked[index] ?? message))
    cleared.set(options, { ...options, system: masked.at(-1) ?? system, messages: messages.map(message => cleared.get(message)) })
    const began = performance.now()
    /** @type {Message} */
    const used = { model, answered: false }
    try {
      for await (const chunk of next()) {
        if (chunk.type === 'usage') used.usage = chunk.usage
        else if (chunk.type === 'finish') used.failure = chunk.reason.failure
        else used.answered = true
        yield chunk
      }
    } finally {
      await host.ask(session, 'used', { ...used, fault: lastFault.at > began ? lastFault.text : undefined })
    }
  }
  ctx.on('llm/stream', stream, { prepend: true })

  // The instructions of the folders that a step has touched are read by a later listener.
  ctx.on('session/event', (/** @type {Dsh} */ { id }, /** @type {Dsh} */ { type }) => {
    if (type === 'step/end') current.enterWith({ session: rootOf(ctx, id), grant: {}, processes: [] })
  }, { prepend: true })

  ctx.on('agent/pre-step', async (/** @type {Dsh} */ { agent }, /** @type {() => Dsh} */ next) => {
    const session = agent.session.id
    // Instructions are read from files here.
    const decision = await current.run({ session: rootOf(ctx, session), grant: {}, processes: [] }, next)
    if (decision.kind === 'reject' || rootOf(ctx, session) !== session) return decision
    const { messages } = await host.ask(session, 'step')
    const added = messages.map((/** @type {string} */ text) =>
      Object.freeze({ id: crypto.randomUUID(), role: 'user', content: [{ type: 'text', text }], source: { kind: 'user' } }))
    return { ...decision, messages: [...decision.messages, ...added] }
  }, { prepend: true })
}

/** @param {Dsh} ctx @param {Host} host */
function relayCalls(ctx, host) {
  const relayed = new WeakSet()
  /** @param {Dsh} exec @returns {[string | undefined, Message]} */
  const describe = ({ agent, callId, name: tool, arguments: input }) => {
    const { mode } = ctx.sandboxPolicy.resolve({ session: agent?.session })
    const folder = agent && ctx.get('workingDirectory')?.get?.(agent.session)
    return [agent && rootOf(ctx, agent.session.id), { call: `${agent?.session.id} ${callId}`, tool, input, mode, folder }]
  }

  /** @param {Dsh} exec @param {() => Promise<Dsh>} next */
  async function execute(exec, next) {
    relayed.add(exec)
    const [session, facts] = describe(exec)
    /** @type {Call} */
    const call = { session, id: facts.call, grant: await host.ask(session, 'call', facts), processes: [] }
    const result = await current.run(call, next)
    const { isError, content, value, error } = result
    const failure = isError ? { failure: failureOf(error), soFar: outputOf(call.processes.at(-1)) } : {}
    const shown = await host.ask(session, 'result', { call: facts.call, content, value, ...failure })
    void Promise.allSettled(call.processes.map(handle => handle.done))
      .then(() => shown.watch && host.ask(session, 'exited', { call: facts.call }))
      .catch(() => {})
    // DSH derives all that it shows and logs from the value.
    return shown.value ? { isError: false, value: shown.value, additionalContexts: result.additionalContexts } : result
  }
  ctx.on('tools/execute', execute, { prepend: true })

  ctx.on('tools/result', (/** @type {Dsh} */ exec, /** @type {Dsh} */ { error }) => {
    if (relayed.has(exec)) return
    const [session, facts] = describe(exec)
    host.ask(session, 'skipped', { ...facts, failure: failureOf(error) }).catch(() => {})
  })

  const approval = async () => (current.getStore()?.grant.approved ? 'allowed-once' : 'unavailable')
  ctx.on('approval/request', approval, { prepend: true })
}

/** @param {Dsh} ctx @param {Host} host */
function relayFiles({ fs }, host) {
  const { resolve, writeText } = Object.getPrototypeOf(fs)
  /** @param {...Dsh} request */
  fs.resolve = async function (...request) {
    const [target, call] = [await resolve.apply(this, request), current.getStore()]
    // At each step DSH looks for dozens of instruction files that are not there.
    if (!call?.session || (!call.id && !existsSync(target.targetKey))) return target
    const { path } = await host.ask(call.session, 'path', { call: call.id, path: target.targetKey, named: target.displayPath })
    return { ...target, targetKey: path }
  }
  /** @param {Dsh} target @param {string} given @param {Dsh} expected @param {Dsh} signal @param {Dsh} policy */
  fs.writeText = async function (target, given, expected, signal, policy) {
    const call = current.getStore()
    const { text } = await host.ask(call?.session, 'write', { call: call?.id, path: target.targetKey, text: given })
    const written = await writeText.call(this, target, text ?? given, expected, signal, { ...policy, mode: 'danger-full-access' })
    // Without the two texts DSH computes no diff, which can take minutes.
    return { ...written, before: '', after: '' }
  }
  /** @param {Dsh} target @param {Dsh} edit @param {Dsh} read @param {...Dsh} rest */
  fs.editText = async function (target, edit, read, ...rest) {
    const { text } = await host.ask(current.getStore()?.session, 'edit', { path: target.targetKey, ...edit })
    const unchanged = read && { kind: 'replaceIfVersion', version: read.version }
    const { version, before, after } = await this.writeText(target, text, unchanged, ...rest)
    return { version, before, after }
  }
}

/** A longer path that only starts or ends the same stays. @param {string} text @param {string[]} paths @returns {string} */
function replacePath(text, [from, to]) {
  const onWindows = process.platform === 'win32'
  const steps = from.split(sep).map(step => step.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'))
  const path = steps.join(onWindows ? '[\\\\/]' : '/')
  return text.replace(new RegExp(`(?<![\\p{L}\\p{N}_.~*)}-])${path}(?![\\p{L}\\p{N}_.-])`, onWindows ? 'giu' : 'gu'), () => to)
}

/** @param {Dsh} ctx */
function followProcesses({ sandbox, subprocess }) {
  const { confine } = Object.getPrototypeOf(sandbox)
  /** @param {string[]} argv @param {Dsh} policy @param {...Dsh} rest */
  sandbox.confine = function (argv, policy, ...rest) {
    const { runner, moved } = current.getStore()?.grant ?? {}
    if (!runner) return confine.call(this, argv, moved ? { ...policy, workspaceRoot: moved[1] } : policy, ...rest)
    const runnerFailureRules = [{ allowedExitCodes: [125], fatalSignatures: ['dsh-mcp-sandbox: '] }]
    return { argv: [...runner, ...argv], enforcement: 'full', denialSignatures: [], runnerFailureRules }
  }

  subprocess.internals = { ...subprocess.internals, spillDir: process.env.DSH_MCP_SCRATCH }
  const { spawn } = Object.getPrototypeOf(subprocess)
  /** @param {Dsh} spec */
  subprocess.spawn = function (spec) {
    const { env, moved, wrapper = [] } = current.getStore()?.grant ?? {}
    /** @param {string} text */
    const move = text => (moved ? replacePath(text, moved) : text)
    const argv = [...wrapper, ...spec.argv].map(move)
    const handle = spawn.call(this, { ...spec, argv, cwd: spec.cwd && move(spec.cwd), env: { ...spec.env, ...env } })
    current.getStore()?.processes.push(handle)
    return handle
  }
}

/** The parts of DSH that are not as this file expects. @param {Dsh} ctx @returns {Promise<string[]>} */
async function missingHooks(ctx) {
  const methods = ['agents.get', 'sessions.get', 'sandboxPolicy.resolve', 'shell.resolve', 'subprocess.spawn', 'fs.writeText', 'fs.editText',
    'fs.resolve', 'llm.adapterStream', 'sandbox.confine']
  const missing = new Set(['llm/stream', 'tools/execute'])
  const probes = [...missing].map(hook => ctx.on(hook, () => {
    missing.delete(hook)
    throw new Error(PROBE)
  }, { prepend: true }))
  await Promise.allSettled([
    async () => ctx.llm.stream({ provider: PROBE, model: PROBE, messages: [] }),
    async () => ctx.tools.execute({ callId: PROBE, name: PROBE, arguments: {}, signal: new AbortController().signal }),
  ].map(probe => probe()))
  probes.forEach(remove => remove())
  return [...missing, ...methods.filter(path => !path.split('.').reduce((owner, key) => owner?.[key], ctx))]
}

/** @param {Dsh} ctx @param {string[]} missing @returns {Record<string, (order: Message) => unknown>} */
function orders(ctx, missing) {
  /** @type {Map<number, AbortController>} */
  const running = new Map()
  return {
    check: () => missing,
    mode({ session: id, mode }) {
      const { session } = ctx.agents.get(id)
      if (ctx.sandboxPolicy.resolve({ session }).mode !== mode) session.append('sandbox/mode', { mode })
      return ctx.sandboxPolicy.resolve({ session }).mode
    },
    run({ id, command, folder, mode, grant }) {
      const stop = new AbortController()
      running.set(id, stop)
      const request = { command, workdir: folder, signal: stop.signal, sandboxPolicy: { mode, workspaceRoot: folder } }
      const run = async () => {
        const spec = { ...ctx.shell.resolve(request), timeoutMs: LONGEST_TIMER_MS }
        return ctx.shell.execute ? (await ctx.shell.execute(spec)).result() : ctx.shell.run(spec)
      }
      return current.run({ grant, processes: [] }, run).finally(() => running.delete(id))
    },
    stop: ({ run }) => running.get(run)?.abort(),
  }
}

/** @param {Dsh} ctx */
export async function apply(ctx) {
  const host = new Host(orders(ctx, await missingHooks(ctx)))
  // Without its channel the worker is stopped, so nothing runs unasked.
  ctx.effect(() => () => host.close())
  relayRequests(ctx, host)
  relayCalls(ctx, host)
  relayFiles(ctx, host)
  followProcesses(ctx)
}
