// The service's states in a household's words. The service's own messages are for the installer.

const WAIT = "There is nothing to do.";
const CALL = "Call the installer, and show them the detail below.";
const RIVAL = "Switch off battery control in the maker's app, evcc or Home Assistant.";

/** For each cause of a fault: what happened, and what to do. */
export const FAULTS = {
  "starting": ["Loadveil is waiting for its first readings", WAIT],
  "meter-silent": ["The meter is not answering", "Check that the meter's cable and its adapter are plugged in and have power."],
  "meter-frozen": ["The meter's reading is stuck", "Unplug the meter's adapter for a moment, and plug it in again."],
  "meter-slow": ["The meter's readings come too seldom", CALL],
  "meter-blind": ["The meter does not show what the battery does", CALL],
  "battery-silent": ["The battery is not answering", "Check that the battery is switched on and connected to the network."],
  "power-cut": ["There is a power cut, or there has just been one", WAIT],
  "calibrating": ["The battery is checking itself", WAIT],
  "not-ready": ["A setting on the battery keeps Loadveil out", CALL],
  "refused": ["The battery refuses Loadveil's commands", CALL],
  "wrong-sign": ["The meter or the battery seems to be connected backwards", CALL],
  "not-following": ["The battery is not doing what it is told", "Check in the maker's app that it is on, and has no schedule of its own."],
  "second-controller": ["Something else is steering the battery", RIVAL],
  "control-lost": ["The battery keeps going back to its own ways", RIVAL],
  "budget-spent": ["Loadveil is sparing the battery's memory for the rest of the day", WAIT],
  "disk": ["The gateway cannot write to its memory card", CALL],
  "hand-back-failed": ["The battery could not be put back in its own mode", "Check that the battery is switched on and connected to the network."],
};
/** For each cause of a loss of protection that is no fault. */
const EXPOSURES = {
  "empty": "the battery was empty",
  "full": "the battery was full",
  "limit": "the battery was at a limit",
  "capped": "the battery gave less than it was asked for",
  "big-load": "a load too big to hide passed through",
  "pulsing-load": "a load switched too fast to follow",
  "off-target": "the battery did not keep up",
  "load-shown": "the meter moved with the load",
};
export const whyLeaked = (cause) => cause ? EXPOSURES[cause] ?? "the battery was not hiding it" : "the meter had to follow";
export const RESUMES = "Loadveil keeps trying, and resumes by itself.";

export const sentence = (text) => `${text.charAt(0).toUpperCase()}${text.slice(1).replaceAll("`", "").replace(/\.?\s*$/, "")}.`;

export function reasonOf({ protection, mode, fault, reason }) {
  if (protection === "full") return "The battery is hiding from the meter what you switch on and off.";
  if (protection === "partial") return `Some of what you use shows on the meter: ${reason}.`;
  const isStopped = mode === "paused" || mode === "read-only" || mode === "lent";
  return `${sentence(fault && !isStopped ? FAULTS[fault.cause][0] : reason)} The meter may show what you use.`;
}

/** The household's four questions, each as [subject, answer, tone]. No attack runs on a gateway, so none is "hidden". */
export function answersOf({ protection, policy }) {
  const inFull = Array(3).fill(["blurred", "fair"]);
  const identity = policy === "mask" ? ["blurred", "fair"] : ["can be told", "poor"];
  const answers = {
    full: [...inFull, identity],
    partial: [...inFull.slice(0, 2), ["partly visible now", "fair"], identity],
    none: Array(4).fill(["visible now", "poor"]),
  }[protection] ?? Array(4).fill(["unknown", ""]);
  const subjects = ["When you are at home", "When you wake and sleep", "What you are using", "Which home this is"];
  return subjects.map((subject, index) => [subject, ...answers[index]]);
}

export function durationText(seconds) {
  const [amount, unit] = seconds < 90 ? [seconds, "second"] : seconds < 5400 ? [seconds / 60, "minute"] : [seconds / 3600, "hour"];
  return `${Math.round(amount)} ${unit}${Math.round(amount) === 1 ? "" : "s"}`;
}
