//! The demo shop, in a real browser.

use std::fs;
use std::path::Path;

use fantoccini::Locator;
use tokio::process::Command;

use crate::chromium::Chromium;
use crate::{App, PASSWORD, launch};

const ENTER: &str = "\u{e007}";
const SELECT_ALL: &str = "\u{e009}a\u{e000}";

impl Chromium {
    /// Types into the element, or with `ENTER` follows it. Unlike a click, that cannot miss while rows move.
    async fn press(&self, selector: &str, keys: &str) {
        self.until(&format!("$({selector:?}) !== null")).await;
        self.page.find(Locator::Css(selector)).await.unwrap().send_keys(keys).await.unwrap();
    }

    async fn shows(&self, selector: &str, words: &str) {
        self.until(&format!("$({selector:?})?.textContent.includes({words:?})")).await;
    }
}

#[tokio::test]
async fn a_saturated_pool_is_raised_stops_rejecting_and_is_reverted() {
    let directory = tempfile::tempdir().unwrap();
    let shop = Path::new(env!("CARGO_BIN_EXE_corepool")).with_file_name("examples").join("shop");
    assert!(shop.exists(), "the example is not built: run `scripts/test console`");
    let (_shop, link) =
        launch(Command::new(shop).arg(directory.path()).env("SHOP_CONSOLE", "127.0.0.1:0"), "key=").await;
    let settings = || fs::read_to_string(directory.path().join("shop.yaml")).unwrap();
    let (before, browser) = (settings(), Chromium::start().await);

    browser.page.goto(&link).await.unwrap();
    browser.until("getComputedStyle($('.card')).borderRadius === '12px'").await;
    browser.press("button", ENTER).await;
    browser.shows("tbody tr", "checkoutRejecting").await;
    browser.press("[type=search]", "check").await;
    browser.until("document.querySelectorAll('tbody tr').length === 1").await;
    browser.press("tbody a", ENTER).await;

    browser.shows("#health", "Rejecting").await;
    browser.until("parseFloat($('[data-line=rejected] b').textContent) > 0").await;
    browser.until("document.querySelectorAll('canvas').length === 6").await;
    browser.shows("#advice", "Suggested max").await;
    browser.shows("#details", "charge card").await;
    browser.shows(".alarms", "rejections").await;

    browser.press("#edit", ENTER).await;
    browser.press("#maximum-pool-size", &format!("{SELECT_ALL}1")).await;
    browser.shows("#note-core-pool-size", "2 is above").await;
    browser.until("$('#core-pool-size').ariaInvalid === 'true'").await;
    browser.press("#maximum-pool-size", &format!("{SELECT_ALL}64")).await;
    browser.shows("#review", "maximum-pool-size 4 → 64This is valid").await;
    assert_eq!(settings(), before);
    browser.page.find(Locator::Id("save")).await.unwrap().click().await.unwrap();

    browser.shows("main", "Saved.").await;
    assert_eq!(settings(), before.replace("size: 4 #", "size: 64 #"));
    browser.until("$('#max').textContent === '64' && $('#rejected').textContent === '0'").await;
    browser.shows("#health", "Healthy").await;

    browser.press("nav [href=history]", ENTER).await;
    browser.press(".log [value='1']", ENTER).await;
    browser.shows("main", "Reverted.").await;
    assert_eq!(settings(), before);
    browser.until("$('#max').textContent === '4' && $('#health').textContent === 'Rejecting'").await;

    browser.press("nav [href=backlogs]", ENTER).await;
    browser.shows("#backlogs", "no field <gift_note>").await;
}

fn more_pools(numbers: std::ops::Range<u8>) -> String {
    numbers.map(|number| format!("    - thread-pool-id: more-{number}\n")).collect()
}

#[tokio::test]
async fn a_mounted_console_leads_through_its_login_and_back_when_the_session_ends() {
    let (app, browser) = (App::new().await, Chromium::start().await);
    browser.page.goto(&format!("http://{}/ops", app.address)).await.unwrap();
    browser.press("[name=name]", "vi").await;
    browser.press("[name=password]", &format!("wrong{ENTER}")).await;
    browser.shows("[role=alert]", "is wrong").await;
    browser.press("[name=password]", &format!("{PASSWORD}{ENTER}")).await;
    browser.shows("#summary", "2 pools").await;

    // A new row arrives above the one that has the focus.
    browser.until("$('#live').textContent === 'Live' && ($('tbody a').focus(), true)").await;
    app.replace("  executors:\n", "  executors:\n    - thread-pool-id: '0'\n").await;
    browser.shows("#summary", "3 pools").await;
    assert_eq!(browser.until("document.activeElement.textContent + $('tbody a').textContent").await, "a0");

    // The count changes behind the selected digit.
    let summary = "$('#summary').firstChild";
    app.replace("  executors:\n", &format!("  executors:\n{}", more_pools(0..7))).await;
    browser.shows("#summary", "10 pools").await;
    browser.until(&format!("(getSelection().setBaseAndExtent({summary}, 0, {summary}, 1), true)")).await;
    app.replace("  executors:\n", &format!("  executors:\n{}", more_pools(7..8))).await;
    browser.shows("#summary", "11 pools").await;
    assert_eq!(browser.until("`[${getSelection()}]`").await, "[1]");

    app.replace("name: vi", "name: other").await;
    browser.shows("h1", "Log in").await;
}
