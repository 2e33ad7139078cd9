// The time from asking for a page until it is painted. The other arguments are the pages.
const { browse, visit } = require("./driver.cjs");

browse(async (page) => {
  for (const address of process.argv.slice(3)) {
    const times = [];
    for (let sample = 0; sample < 7; sample++) {
      await visit(page, "icon.svg");
      await visit(page, address);
      times.push(await page.evaluate(() => new Promise((painted) => requestAnimationFrame(() => setTimeout(() => painted(performance.now()))))));
    }
    console.log(`the page ${address}: ${times.sort((a, b) => a - b)[3].toFixed(0)} ms`);
  }
});
